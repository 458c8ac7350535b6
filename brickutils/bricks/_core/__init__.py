"""What a brick is: its life cycle, its applications and its parameters."""
