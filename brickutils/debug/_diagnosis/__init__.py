"""Finding the mistakes that raise nothing: in the graph, on a few batches, and in the log."""
