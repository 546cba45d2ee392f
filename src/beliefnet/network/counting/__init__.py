"""Counts of families, which both parameter and structure learning rest on."""
