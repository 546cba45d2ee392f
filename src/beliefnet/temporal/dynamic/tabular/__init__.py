"""Dynamic networks of labels alone: exact inference while that is affordable, EM, and search."""
