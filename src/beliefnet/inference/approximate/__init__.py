"""Belief propagation, sampling and local search."""
