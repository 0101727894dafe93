"""What to run: the search space, its balanced subsets, and the trials that they make."""
