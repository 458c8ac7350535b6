"""Graphs: walking, differentiating and compiling them, loops, and Ops of a script's own."""
