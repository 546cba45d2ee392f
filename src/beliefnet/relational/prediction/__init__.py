"""The distributions of unknown targets, by the combining rules or by the unrolled network."""
