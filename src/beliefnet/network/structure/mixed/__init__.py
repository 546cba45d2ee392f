"""Learning the graph and the forms of a network over labels and numbers."""
