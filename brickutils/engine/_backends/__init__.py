"""The back ends, each of which turns a graph into something that runs.

A back end is a `base.Backend` with a line in `registry`. It knows the Ops, and they do not know it:
Numba's form of an Op is a line in ``numba/forms.py`` that calls into ``numba/kernels/``, and JAX's
is a function in ``jax/forms/``. A `Shortcut` that has no form is replaced by its definition.
"""
