"""Putting a network to work: what to offer, what to ask next, and why it answers as it does."""
