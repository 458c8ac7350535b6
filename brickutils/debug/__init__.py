"""Seeing inside a model, in terms of paths: printing, drawing, probing and finding NaNs."""
