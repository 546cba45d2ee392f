"""Models too wide to eliminate: mini-bucket bounds, and the searches and estimates on them."""
