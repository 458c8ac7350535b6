"""Showing the log, and keeping copies of it."""
