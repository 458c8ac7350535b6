"""Writing checkpoints, and starting from them."""
