"""One column at a time: its type, its states, and its codes or numbers."""
