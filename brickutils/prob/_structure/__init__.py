"""What the graph tells of how sites relate: dependence, mixing, and exact sums."""
