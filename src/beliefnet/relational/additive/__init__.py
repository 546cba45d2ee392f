"""Blocks whose evidence adds up, on the shared additive model, and proposing one from links."""
