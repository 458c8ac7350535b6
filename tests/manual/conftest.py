# It imports PyTorch and Keras, which the tests do without.
collect_ignore = ["record_frameworks.py"]
