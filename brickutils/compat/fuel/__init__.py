"""What ``import fuel`` gives."""
