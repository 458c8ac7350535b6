"""What printouts and drawings call a variable."""

from collections.abc import Iterable, Mapping

from pytensor.graph.basic import Variable

from brickutils.engine._loops.loop import Loop, loop_of
from brickutils.graph._annotations import bricks_of
from brickutils.graph._computation import ComputationGraph
from brickutils.graph._paths import Addresses, path_of, short_name
from brickutils.graph.roles import roles_of


def chosen_name(variable: Variable) -> str | None:
    """Return the name of a brick's variable, unless that only repeats its path."""
    name, leaf = variable.name, short_name(variable)
    made_up = not name or name == leaf or name.endswith(f"_{leaf}") or name.startswith("/")
    return None if made_up else name


def labels_of(outputs: Iterable[Variable]) -> dict[Variable, str]:
    """Return the address, or else the name, of each variable that has a brick, a name or a role."""
    variables = ComputationGraph(outputs).all_variables
    labels = {x: path_of(x) for x in variables if x.name is not None or roles_of(x)}
    for variable, path in Addresses(filter(bricks_of, variables)).distinct().items():
        labels[variable] = f"{name}: {path}" if (name := chosen_name(variable)) else path
    # From the outermost loop in, since an inner one may run over an argument of the outer.
    for loop in dict.fromkeys(filter(None, map(loop_of, reversed(variables)))):
        labels = {**_tap_labels(loop, labels), **labels}
    return labels


def _tap_labels(loop: Loop, labels: Mapping[Variable, str]) -> dict[Variable, str]:
    """Name the step's arguments, as in ``x[t]`` and ``state 0[t-1]``."""
    taps = []
    for number, entry in enumerate(loop.sequences):
        taps += [(labels.get(entry["input"], f"sequence {number}"), tap) for tap in entry["taps"]]
    for number, info in enumerate(loop.outputs_info):
        taps += [(f"state {number}", tap) for tap in (info["taps"] if info else ())]
    names = [f"{name}[t{tap:+d}]" if tap else f"{name}[t]" for name, tap in taps]
    return dict(zip(loop.placeholders, names, strict=False))


def role_names(variable: Variable) -> str:
    """Return the roles of ``variable``, as in ``"OUTPUT, COST"``."""
    return ", ".join(map(repr, roles_of(variable)))


def printable(text: str) -> str:
    r"""Return ``text`` on one line, with what a terminal or a parser would act on spelt out.

    >>> print(printable("a\nb\x1b[2J"))
    a\nb\x1b[2J
    """
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
