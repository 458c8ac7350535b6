"""What the common layers compute, each as a plain graph that is marked with its `Shortcut`."""
