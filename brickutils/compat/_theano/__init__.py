"""What ``import theano`` gives."""
