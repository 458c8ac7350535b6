"""Following what a run changes, so that a checkpoint can hold it."""
