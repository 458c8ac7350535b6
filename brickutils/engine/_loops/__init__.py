"""Loops whose step can still be read and rewritten after they are built."""
