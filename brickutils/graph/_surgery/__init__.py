"""Replacing variables in a graph."""
