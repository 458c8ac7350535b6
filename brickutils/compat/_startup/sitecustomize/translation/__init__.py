"""Reading a project's own files, and rewriting them in memory to mean what they once did."""
