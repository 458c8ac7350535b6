"""What each Op is in ONNX. Importing this registers all the forms with `writer.lower`."""

from brickutils.interchange._onnx.forms import (
    arrays,
    control,
    entrywise,
    indexing,
    reductions,
    windows,
)

__all__ = ["arrays", "control", "entrywise", "indexing", "reductions", "windows"]
