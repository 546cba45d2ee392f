"""Arrays and frames as steps in time."""
