"""Sources that never vary, or whose validation data is not what it should be."""

import math
import re
from collections import Counter
from collections.abc import Iterator

from pytensor.graph.basic import Variable

from brickutils.debug._diagnosis.anatomy import Anatomy
from brickutils.debug._diagnosis.patient import HELD_OUT
from brickutils.debug._diagnosis.sample import FEW, Sample
from brickutils.debug._findings import Finding


def constant_input(sample: Sample) -> Iterator[Finding]:
    body, is_over = sample.body, sample.is_whole or sample.is_full
    for x, one in sample.constants.items() if sample.count >= FEW else ():
        is_flat, is_alone = one.min() == one.max(), body.features == [x]
        if x in body.features:
            # Positions are alike for all, as are weights of 1. Sorted data may yet change.
            is_vector = one.ndim == 1 and one.dtype.kind == "f"
            is_wrong = is_alone or (
                (one.flat[0] != 1 if is_flat else is_vector) and _is_content(body, x)
            )
            is_wrong &= is_over or (one.size > 1 and one.dtype.kind == "f")
        else:
            # Of pairs or of fakes, the one that is to win may always come first.
            is_by_design = not is_flat or one.flat[0] == 1 or len(body.features) > 1
            is_wrong = sample.is_whole and body.targets == [x] and not is_by_design
        if is_wrong:
            what = f"is {one.flat[0]:g} everywhere" if is_flat else "is the same for every example"
            yield body.finding_at(
                x,
                "constant_input",
                f"It {what} in the {sample.count:,} examples that were read, so the model can "
                "learn nothing from it.",
                "Look at a batch. An integer division, a cast or a wrong index may have wiped it.",
                examples=sample.count,
                low=one.min(),
                high=one.max(),
            )


def _is_content(body: Anatomy, source: Variable) -> bool:
    """Whether a layer takes ``source`` itself, as opposed to a size that it is told."""

    def is_its_own(x: Variable) -> bool:
        return bool(body.moved_from(x)) or sum(y in body.fed for y in body.parents[x]) == 1

    reached = body.downstream([source], is_its_own)
    # A fixed point, such as a boundary, goes through the weights that varying ones train.
    taking = {layer.weights for layer in body.layers if layer.data in reached}
    is_shared = any(x.weights in taking and x.data not in reached for x in body.layers)
    is_a_setting = re.search("shape|size|len|type|segment", str(source.name), re.IGNORECASE)
    return bool(taking) and not (is_shared or is_a_setting)


def leak(training: Sample, held_out: Sample, name: str) -> Iterator[Finding]:
    body, seen, new = training.body, Counter(training.fingerprints), set(held_out.fingerprints)
    if not seen or not new:
        return
    shared = [x for x in new if x in seen]
    share = len(shared) / len(new)
    # Where few examples are possible, a fresh one is as likely to be known as any is to repeat.
    by_chance = 0 if training.is_rich else sum(n for n in seen.values() if n > 1) / seen.total()
    noise = math.sqrt(by_chance * (1 - by_chance) * (1 / len(new) + 2 / seen.total()))
    # Unless its name says otherwise, a monitor of nothing but training examples is meant so.
    if share == 1 and not HELD_OUT.search(name):
        return
    if len(shared) > 2 * FEW and share > by_chance + 4 * noise + 0.02:
        is_exact = training.is_whole and len(training.fingerprints) >= training.count
        least = "" if is_exact else "At least "
        yield body.finding_at(
            body.features[0],
            "leak",
            f"{least}{len(shared):,} of {len(new):,} examples ({share:.0%}) of "
            f"{f'the monitor {name!r}' if name else 'a monitor'} are also in the training data, so "
            "its records flatter the model.",
            "Split the data first, and shuffle, copy or augment it only after that.",
            shared=len(shared),
            examples=len(new),
            share=share,
        )


def other_scale(training: Sample, held_out: Sample, name: str) -> Iterator[Finding]:
    for x, size in training.sizes.items():
        other = held_out.sizes.get(x, size)
        low, high = sorted([size, other])
        if min(training.count, held_out.count) >= FEW and 0 < 10 * low < high:
            yield training.body.finding_at(
                x,
                "input_scale",
                f"Its values have a typical size of {size:.3g} in training, and of {other:.3g} in "
                f"{f'the monitor {name!r}' if name else 'a monitor'}.",
                "Scale both in the same way, with the figures of the training data.",
                training=size,
                held_out=other,
            )
