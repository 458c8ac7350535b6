"""Streams of data as people have it: arrays, frames, and the loaders of other libraries."""
