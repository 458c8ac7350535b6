"""The state in which the ranks of a job differ from rank 0, such as their random generators."""

import hashlib
import pickle
from typing import Any

from brickutils._util.group import current_group, is_first
from brickutils._util.plain_json import Encoder, decode
from brickutils._util.stack import warn
from brickutils._util.state import State
from brickutils.training.checkpoints._archive import CheckpointError

Place = tuple[str, ...]


def with_other_ranks(state: State) -> State:
    """Return ``state`` with the section ``ranks``: for each rank, the entries that differ."""
    group, purpose = current_group(), "saving a checkpoint"
    if group.size == 1:
        return state
    entries = _entries(state)
    digests = {place: hashlib.sha256(pickle.dumps(x)).digest() for place, x in entries.items()}
    first = group.from_first(lambda: digests, purpose)
    own = {place: x for place, x in entries.items() if digests[place] != first.get(place)}
    return {**state, "ranks": group.gather(own, purpose)}


def of_this_rank(state: State, name: str, with_data: bool) -> State:
    """Return the state that this rank saved, or that of rank 0 if the job has another size."""
    group, ranks = current_group(), state.get("ranks", [{}])
    if len(ranks) == group.size:
        for (*sections, key), value in ranks[group.rank].items():
            holder = state
            for section in sections:
                holder = holder.setdefault(section, {})
            holder[key] = value
        return state
    if with_data and state.get("unfinished", {}).get("callback") == "before_batch":
        raise CheckpointError(
            f"{name} was saved before a batch that was already divided among {len(ranks)} "
            "ranks. Resume with as many, or pass load_iteration_state=False."
        )
    if is_first():
        warn(
            f"{name} was saved by {len(ranks)} ranks, and this job has {group.size}. It goes on "
            "from the state of rank 0, so random draws differ from those of the saved run."
        )
    return state


def _entries(state: State) -> dict[Place, Any]:
    found: dict[Place, Any] = {
        (key,): state[key] for key in ("data", "unfinished", "obstacles") if key in state
    }
    found |= {("extensions", key): x for key, x in state["extensions"].items()}
    found |= {("algorithm", key): x for key, x in state["algorithm"].items() if key != "variables"}
    found |= {("algorithm", "variables", k): x for k, x in state["algorithm"]["variables"].items()}
    plain = {}
    for place, value in found.items():
        arrays: dict[str, Any] = {}
        encoded = (encode := Encoder(arrays))(value)
        if not encode.lost:
            plain[place] = decode(encoded, arrays)
    return plain
