"""Classify with a ResNet, built from bricks, on the weights that timm published for PyTorch.

    python examples/resnet.py timm/resnet18.a1_in1k --image cat.jpg
    python examples/resnet.py timm/resnet18.a1_in1k --fine-tune pets --export pets.onnx

NAME is a ResNet-18 or ResNet-34 of timm's on the Hugging Face hub, or a folder with config.json and
model.safetensors. --fine-tune trains a new head on the frozen body. Its FOLDER has a folder of
pictures for each class; without one, the pictures are the UCI digits, by E. Alpaydin and C. Kaynak.
This needs, run in your clone: pip install ".[images,onnx,pretrained]"
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import pytensor
import pytensor.tensor as pt

from brickutils import evaluate, export_onnx, fit, predict
from brickutils.algorithms import Adam
from brickutils.bricks import (
    Convolutional,
    Initializable,
    Linear,
    MaxPooling,
    MisclassificationRate,
    Rectifier,
    Sequence,
    Softmax,
    SpatialBatchNormalization,
    application,
)
from brickutils.data import Digits
from brickutils.interchange import load_pytorch

try:
    import huggingface_hub
    from PIL import Image, ImageOps
except ModuleNotFoundError as error:
    sys.exit(f'This needs {error.name}. In your clone, run: pip install ".[images,pretrained]"')

FILES = ("config.json", "model.safetensors")
DEPTHS = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3)}
# Below these, the bricks are named like timm's modules.
RENAME = {"fc": "/resnet/head", "*1": "/resnet/body/*1", "layer*": "/resnet/body/layer*"}


def normalized_convolution(names, size, channels, filters, step=1):
    settings = {"step": step, "border_mode": "half", "use_bias": False}
    return [
        Convolutional(size, filters, channels, name=names[0], **settings),
        SpatialBatchNormalization((filters, None, None), epsilon=1e-5, name=names[1]),
    ]


class Block(Initializable):
    """Two convolutions, whose result is added to the input."""

    def __init__(self, channels, filters, step, name):
        self.path = [
            *normalized_convolution(("conv1", "bn1"), 3, channels, filters, step),
            Rectifier(name="act1"),
            *normalized_convolution(("conv2", "bn2"), 3, filters, filters),
        ]
        self.shortcut = []
        if step > 1 or channels != filters:
            layers = normalized_convolution(("0", "1"), 1, channels, filters, step)
            self.shortcut = [Sequence(layers, name="downsample")]
        self.rectifier = Rectifier(name="act2")
        super().__init__(name=name, children=[*self.path, *self.shortcut, self.rectifier])

    @application(inputs=["input_"], outputs=["output"])
    def apply(self, input_):
        change = input_
        for layer in self.path:
            change = layer.apply(change)
        kept = self.shortcut[0].apply(input_) if self.shortcut else input_
        return self.rectifier.apply(kept + change)


class ResNet(Initializable):
    """Takes images that have been through `standardized`, and gives logits."""

    def __init__(self, classes, layers, channels=(64, 128, 256, 512)):
        parts = [*normalized_convolution(("conv1", "bn1"), 7, 3, 64, 2), Rectifier(name="act1")]
        parts.append(MaxPooling(3, step=2, padding=1, name="maxpool"))
        before = 64
        for i, (depth, width) in enumerate(zip(layers, channels, strict=True)):
            blocks = [Block(before, width, 2 if i else 1, "0")]
            blocks += [Block(width, width, 1, str(j)) for j in range(1, depth)]
            parts.append(Sequence(blocks, name=f"layer{i + 1}"))
            before = width
        self.body, self.head = Sequence(parts, name="body"), Linear(before, classes, name="head")
        super().__init__(children=[self.body, self.head])

    @application(inputs=["images"], outputs=["logits"])
    def apply(self, images):
        return self.head.apply(self.body.apply(images).mean(axis=(2, 3)))


def files_of(name):
    """Return the paths of FILES, in the folder ``name`` or else from the hub."""
    if Path(name).is_dir():
        if absent := [file for file in FILES if not Path(name, file).is_file()]:
            sys.exit(f"The folder {name} lacks {' and '.join(absent)}.")
        return [Path(name, file) for file in FILES]
    try:
        return [Path(huggingface_hub.hf_hub_download(name, file)) for file in FILES]
    except (OSError, ValueError) as error:
        sys.exit(f"{name} is no folder, and could not be fetched from the hub: {error}")


def load(name, new_classes=None):
    """Return the model and how its pictures are prepared. For new classes, the head is unset."""
    settings, weights = files_of(name)
    config = json.loads(settings.read_text("utf-8"))
    kind, sizes = config.get("architecture"), config.get("model_args", {})
    if kind not in DEPTHS or set(sizes) - {"layers", "channels"}:
        sys.exit(f"{settings} describes no plain {' or '.join(DEPTHS)} of timm's.")
    pytensor.config.floatX = "float32"
    model = ResNet(new_classes or config["num_classes"], **{"layers": DEPTHS[kind], **sizes})
    load_pytorch(model, weights, RENAME, skip="/resnet/head" if new_classes else ())
    return model, config["pretrained_cfg"]


def cropped(picture, size, preparation):
    """Return the middle of a picture, scaled as timm does, as bytes of (3, size, size)."""
    short = int(size / preparation["crop_pct"])
    width, height = (n * short // min(picture.size) for n in picture.size)
    scaled = picture.resize((width, height), Image.Resampling[preparation["interpolation"].upper()])
    left, top = round((width - size) / 2), round((height - size) / 2)
    return np.asarray(scaled)[top : top + size, left : left + size].transpose(2, 0, 1)


def standardized(pixels, preparation):
    mean, std = (np.float32(preparation[key])[:, None, None] for key in ("mean", "std"))
    return (pixels.astype("float32") / np.float32(255) - mean) / std


def opened(source):
    """Return the picture of a file, or of a row of the digits."""
    if isinstance(source, np.ndarray):
        return Image.fromarray(np.uint8(255 * source.reshape(8, 8))).convert("RGB")
    try:
        with Image.open(source) as picture:
            return ImageOps.exif_transpose(picture).convert("RGB")
    except OSError as error:
        sys.exit(f"{source} cannot be read as a picture: {error}")


def labelled(folder):
    """Return the names of the classes, and the sources of the pictures with their labels."""
    if folder is True:
        digits = Digits("train")
        return list("0123456789"), list(digits.features[:500]), digits.targets[:500].ravel()
    files = [x for x in sorted(Path(folder).glob("*/*")) if not x.name.startswith(".")]
    files = [x for x in files if x.suffix.lower() in Image.registered_extensions()]
    classes, labels = np.unique([x.parent.name for x in files], return_inverse=True)
    if len(classes) < 2 or len(files) < 5:
        sys.exit(f"{folder} needs five pictures or more, in a folder for each of several classes.")
    return classes.tolist(), files, labels


def fine_tune(logits, pixels, labels, options):
    targets = pt.lvector("labels")
    cost = Softmax().categorical_cross_entropy(targets, logits).mean()
    error = MisclassificationRate().apply(targets, logits)
    order = np.random.default_rng(0).permutation(len(labels))
    held_out, train = (
        {"pixels": pixels[rows], "labels": labels[rows]}
        for rows in np.split(order, [len(order) // 5])
    )
    fit(
        cost,
        train,
        epochs=options.epochs,
        batch_size=options.batch_size,
        step_rule=Adam(options.learning_rate),
        freeze="/resnet/body",
        checkpoint=options.checkpoint,
    )
    print(f"held-out accuracy: {1 - evaluate(error, held_out):.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("name", metavar="NAME", help="a model on the hub, or a folder")
    add("--image", metavar="FILE", help="the picture to classify; by default a digit")
    add("--fine-tune", nargs="?", const=True, metavar="FOLDER", help="train a new head first")
    add("--export", metavar="FILE", help="where to write the model for ONNX")
    add("--size", type=int, help="the side of the pictures; by default the model's own")
    add("--epochs", type=int, default=3)
    add("--batch-size", type=int, default=16)
    add("--learning-rate", type=float, default=0.01)
    add("--checkpoint", metavar="FILE", help="a file from which a killed run goes on")
    options = parser.parse_args()
    if options.size is not None and options.size < 1:
        parser.error("--size must be 1 or more")

    picture = opened(options.image or Digits("test").features[0])
    classes, sources, labels = labelled(options.fine_tune) if options.fine_tune else ([], [], [])
    model, preparation = load(options.name, len(classes))
    size = options.size or preparation["input_size"][-1]
    logits = model.apply(standardized(pt.tensor4("pixels", dtype="uint8"), preparation))
    if options.fine_tune:
        pixels = np.stack([cropped(opened(x), size, preparation) for x in sources])
        fine_tune(logits, pixels, labels, options)
    if options.export:
        images = pt.tensor("images", shape=(None, 3, None, None))
        export_onnx({"logits": model.apply(images)}, options.export)
        print(f"{options.export} takes standardized images, and gives logits.")
    scores = predict(logits, {"pixels": cropped(picture, size, preparation)[None]})[0]
    for best in np.argsort(-scores)[:5]:
        print(f"class {classes[best] if classes else best}: logit {scores[best]:.4f}")


if __name__ == "__main__":
    main()
