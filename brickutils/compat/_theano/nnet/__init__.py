"""What ``theano.tensor.nnet``, ``theano.tensor.signal`` and cuDNN gave to neural networks."""
