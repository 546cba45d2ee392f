"""The text of a program, and the values that it is parsed into."""
