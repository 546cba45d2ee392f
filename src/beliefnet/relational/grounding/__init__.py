"""A program applied to facts: a node for each target, and the instances of each statement."""
