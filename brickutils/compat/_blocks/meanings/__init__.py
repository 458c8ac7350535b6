"""Subclasses that take the place of native classes, where Blocks meant something else."""
