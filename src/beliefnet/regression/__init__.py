"""Learning an additive node: which terms earn a place, how much to shrink each, and its numbers."""
