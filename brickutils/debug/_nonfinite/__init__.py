"""Finding where a NaN was born, and keeping it out of a run."""
