"""The main loop, the protocol of its extensions, and its own checks."""
