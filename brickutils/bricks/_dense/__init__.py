"""Affine maps, maxout and tables."""
