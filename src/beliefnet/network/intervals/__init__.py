"""Intervals for answers, from plausible versions of a learned network."""
