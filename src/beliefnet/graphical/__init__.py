"""Graphical models as checked values: distributions, networks, and factor graphs."""
