"""Learning the numbers of a network whose graph is given."""
