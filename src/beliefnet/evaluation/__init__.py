"""Measuring models and learners of every kind."""
