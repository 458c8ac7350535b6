"""`fit`, `evaluate` and `predict`: the everyday uses of a loop and of a compiled function."""
