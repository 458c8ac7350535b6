"""The default back end: a straight-line program that calls BLAS, NumPy and Numba kernels.

PyTensor's own Numba linker compiles a graph as a whole, which takes minutes for a network. Here
each kernel compiles alone, and serves every model that has the same expression.
"""
