"""Models that come in and go out: safetensors files, and PyTorch's weights."""

from brickutils.interchange._pytorch import load_pytorch
from brickutils.interchange._safetensors import load_safetensors, save_safetensors

__all__ = ["load_pytorch", "load_safetensors", "save_safetensors"]
