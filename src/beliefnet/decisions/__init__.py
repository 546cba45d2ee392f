"""Influence diagrams: the best policies, and what they are worth."""
