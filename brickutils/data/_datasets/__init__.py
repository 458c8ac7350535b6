"""What a dataset is, and the datasets over arrays and files."""
