"""A folder for ``PYTHONPATH``, which readies each Python that starts for old scripts."""
