"""Tensors: making them, their methods and functions, and random draws."""
