"""The algorithms that decide which rows are worth an exact distance."""
