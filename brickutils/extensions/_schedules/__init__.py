"""Changing shared variables as a run goes."""
