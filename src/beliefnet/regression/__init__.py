"""Learning an additive node: which terms earn a place, and how far to shrink each."""
