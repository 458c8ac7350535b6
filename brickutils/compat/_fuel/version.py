"""The last release of Fuel, for scripts that print or compare it."""

version = "0.2.0"
