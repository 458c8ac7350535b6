"""Graphs and models as text."""
