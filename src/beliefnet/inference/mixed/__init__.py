"""Inference in networks with numbers, or with nodes too wide for a table."""
