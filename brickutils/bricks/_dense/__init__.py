"""Affine maps and tables, and the bricks that arrange them in rows and side by side."""
