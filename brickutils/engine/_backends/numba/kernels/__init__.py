"""Compiled code and what calls it. A kernel may call only into this folder; see `caching`."""
