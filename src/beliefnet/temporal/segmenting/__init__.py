"""Splitting a series into labelled stretches."""
