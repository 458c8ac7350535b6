"""What the name of a record says of it."""

import re

_HIGHEST = re.compile(r"acc|accuracy|accuracies")
_LOWEST = re.compile(r".*(costs?|loss|losses|errors?|perplexity|perplexities)|err|ppl")
_REVERSED = re.compile(r"neg|negative|negated|minus|inverse")


def better_by_name(record_name: str) -> str | None:
    """Return ``"max"`` for an accuracy, ``"min"`` for a cost or an error, and else ``None``."""
    last = record_name.rpartition("/")[2]
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", last)]
    highest, lowest, turned = (any(map(x.fullmatch, words)) for x in (_HIGHEST, _LOWEST, _REVERSED))
    return None if turned or highest == lowest else "max" if highest else "min"
