"""The effect of one column on another, estimated from a table."""
