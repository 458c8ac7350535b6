"""Running a model once, and what is read from the record of that."""
