"""Writes this folder: a tiny random ResNet of timm's, a picture, and timm's logits for it."""

import json
from pathlib import Path


def main():
    import numpy as np
    import timm
    import torch
    from PIL import Image
    from safetensors.torch import save_file

    torch.manual_seed(0)
    folder, sizes = Path(__file__).parent, {"layers": [1, 1, 1, 2], "channels": [4, 4, 6, 6]}
    model = timm.create_model("resnet18", num_classes=5, **sizes).eval()
    for name, value in model.state_dict().items():
        if value.ndim == 1:
            value.uniform_(*((0.5, 1.5) if name.endswith(("weight", "var")) else (-0.3, 0.3)))
    # Stored in half the space, and computed from what is stored.
    save_file(model.half().state_dict(), folder / "model.safetensors")
    preparation = timm.data.resolve_data_config({"input_size": (3, 40, 40)}, model.pretrained_cfg)
    picture = Image.fromarray(
        np.random.default_rng(0).integers(256, size=(9, 14, 3), dtype="uint8")
    )
    picture.save(folder / "picture.png")
    logits = model.float()(timm.data.create_transform(**preparation)(picture)[None])
    config = {"architecture": "resnet18", "num_classes": 5, "model_args": sizes}
    config |= {"pretrained_cfg": preparation, "recorded_logits": logits[0].tolist()}
    (folder / "config.json").write_text(json.dumps(config) + "\n")


if __name__ == "__main__":
    main()
