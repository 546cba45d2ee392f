"""First-order conditional influence programs over linked tables."""
