"""Computing channels over batches."""
