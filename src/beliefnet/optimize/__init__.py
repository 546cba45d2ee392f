"""Optimisers that every kind of model shares, and choosing among fitted models."""
