"""First-order conditional influence (FOCIL) programs over linked tables.

Each part builds on those before it: language, facts, parameters, grounding, prediction, learning.
"""
