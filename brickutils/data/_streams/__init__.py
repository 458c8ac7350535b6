"""Streams: reading epochs, and keeping the position reached."""
