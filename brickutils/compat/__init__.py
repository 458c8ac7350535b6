"""The import names ``theano``, ``blocks`` and ``fuel``, for scripts that were written for them."""

from brickutils.compat._importing import install

__all__ = [
    "install",
]
