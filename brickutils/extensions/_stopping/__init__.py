"""Following the best result, and ending a run."""
