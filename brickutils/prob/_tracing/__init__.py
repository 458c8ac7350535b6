"""Running a model into a `Trace`, and what that shows: a draw and a diagram."""
