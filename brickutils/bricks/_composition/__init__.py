"""Bricks that arrange others: one after another, and side by side."""
