"""Variational training on an ordinary main loop."""
