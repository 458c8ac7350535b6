"""The meanings of a project's day: what has changed and when, and how old the project is."""

from brickutils.compat._vintages.dates import parse_date

__all__ = ["parse_date"]
