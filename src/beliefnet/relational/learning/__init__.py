"""The numbers of a program, and the refinement of its statements."""
