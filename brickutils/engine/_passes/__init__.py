"""The rewrites that brickutils adds to PyTensor's. Each takes time in proportion to the graph."""
