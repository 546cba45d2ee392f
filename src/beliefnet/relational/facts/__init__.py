"""The linked tables that a program is about, and the keys that link them."""
