"""Belief propagation and sampling."""
