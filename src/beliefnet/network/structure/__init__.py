"""Learning the graph of a network, and judging it."""
