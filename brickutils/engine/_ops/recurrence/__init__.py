"""Loops over the three classic recurrent cells, each as one Op with a derived backward pass."""
