"""Names that live in different modules in the supported versions of PyTensor."""

try:
    from pytensor.conditional.op import IfElse
except ModuleNotFoundError:  # PyTensor 3.0
    from pytensor.ifelse import IfElse

__all__ = ["IfElse"]
