"""Tables in files: each format, read and written in batches."""
