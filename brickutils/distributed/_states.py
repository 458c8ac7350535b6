"""The state in which the ranks of a job differ from rank 0, such as their random generators."""

import hashlib
import pickle
from typing import Any

from brickutils._util.group import Group
from brickutils._util.plain_json import Encoder, decode
from brickutils._util.state import State

Place = tuple[str, ...]


def with_other_ranks(state: State, group: Group) -> State:
    """Return ``state`` with the section ``ranks``: for each rank, the entries that differ."""
    entries, purpose = _entries(state), "saving a checkpoint"
    digests = {place: hashlib.sha256(pickle.dumps(x)).digest() for place, x in entries.items()}
    first = group.agree(lambda: digests, purpose)
    own = {place: x for place, x in entries.items() if digests[place] != first.get(place)}
    return {**state, "ranks": group.gather(own, purpose)}


def of_rank(state: State, rank: int) -> State:
    """Return the state that ``rank`` saved."""
    for (*sections, key), value in state["ranks"][rank].items():
        holder = state
        for section in sections:
            holder = holder.setdefault(section, {})
        holder[key] = value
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
