"""Models that come in and go out: safetensors files, PyTorch's weights, and ONNX."""

from brickutils.interchange._onnx.export import export_onnx
from brickutils.interchange._pytorch import load_pytorch
from brickutils.interchange._safetensors import load_safetensors, save_safetensors

__all__ = ["export_onnx", "load_pytorch", "load_safetensors", "save_safetensors"]
