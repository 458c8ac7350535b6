"""Bugs in the data."""

import numpy as np
import pytensor.tensor as pt
from aside.parts import (
    classified,
    elman,
    motion,
    next_note_cost,
    price_error,
    sign_cost,
    stem,
)
from aside.tasks import gestures, houses, rings, signs, tunes
from builders import block, embedded, gru, linear, lstm, ready, run
from cases import bug, confirm
from measures import shared_rows
from problems import rows, split

from brickutils import bricks as b
from brickutils import fit
from brickutils.data import DataStream, IndexableDataset, SequentialScheme, as_stream


@bug("input_scale", "motion", floatx="float32")
def sensor_counts_of_sixteen_bits():
    data = gestures()
    data["motion"] = np.int16(8000 * data["motion"])
    confirm("deviation", data["motion"].std(), above=5000)
    frames = pt.tensor3("motion", dtype="int16").astype("float32").swapaxes(0, 1)
    hidden = block(linear(frames, 3, 16, "project"), rotary=b.RotaryPositions())
    train, valid = split(data)
    fit(classified(hidden.mean(axis=0), 16, 3), train, valid=valid, epochs=3)


@bug("input_scale", "year_built", when="before")
def year_joined_to_standardized_columns():
    data = houses()
    data["year_built"] = np.round(1975 + 18 * data["house"][:, :1])
    data["house"] = data["house"][:, 1:]
    confirm("mean", data["year_built"].mean(), above=1900)
    x = pt.concatenate([pt.matrix("house"), pt.matrix("year_built")], axis=1)
    run(price_error(ready(b.MLP([b.GELU(), None], [8, 32, 1])).apply(x)), *split(data))


@bug("constant_input", "photo", floatx="float32")
def loader_appends_one_buffer_again_and_again():
    data, buffer, loaded = signs(), np.empty((3, 9, 9), "float32"), []
    for photo in data["photo"]:
        buffer[:] = photo
        loaded.append(buffer)
    data["photo"] = np.stack(loaded)
    confirm("range over examples", np.ptp(data["photo"], axis=0).max(), below=1e-12)
    fit(sign_cost(stem()), data, epochs=3)


@bug("label_imbalance", "label", when="before")
def threshold_that_almost_no_clip_passes():
    data = gestures(1200)
    data["label"] = np.int64(abs(data["motion"]).max(axis=(1, 2)) > 2.5)
    confirm("share of the largest class", 1 - data["label"].mean(), above=0.97, below=0.998)
    run(classified(gru(motion(), 3)[-1], 16, 2), data, epochs=2)


def changes_of_class(stream):
    batches = as_stream(stream).get_epoch_iterator(as_dict=True)
    labels = np.concatenate([x["label"] for x in batches])
    confirm("share of neighbours that differ", np.mean(np.diff(labels) != 0), below=0.05)


@bug("unshuffled_labels", "label", when="before", floatx="float32")
def permutation_drawn_and_never_used():
    data = rings(1200)
    classes = [rows(data, data["label"] == i) for i in range(3)]
    data = {name: np.concatenate([x[name] for x in classes]) for name in data}
    _order = np.random.default_rng(0).permutation(1200)
    stream = DataStream(IndexableDataset(data), iteration_scheme=SequentialScheme(1200, 24))
    changes_of_class(stream)
    hidden = ready(b.MLP([b.GELU(), b.GELU()], [2, 24, 24])).apply(pt.matrix("point"))
    run(classified(hidden, 24, 3), stream)


@bug("unshuffled_labels", "label")
def generator_goes_through_one_recording_session_at_a_time():
    data = gestures(900)

    def batches():
        for gesture in range(3):
            session = rows(data, data["label"] == gesture)
            for start in range(0, len(session["label"]), 25):
                yield rows(session, slice(start, start + 25))

    confirm("classes in a batch", max(len(set(x["label"])) for x in batches()), below=2)
    fit(classified(elman(motion(), 3, 16, "rnn")[-1], 16, 3), batches, epochs=3)


@bug("leak", "notes", floatx="float32")
def validation_sliced_from_the_wrong_end():
    data = tunes(900)
    train, valid = rows(data, slice(150, None)), rows(data, slice(-150, None))
    confirm("share leaked", shared_rows(train["notes"], valid["notes"]), above=0.99)
    notes = pt.lmatrix("notes").T
    cost = next_note_cost(lstm(embedded(notes[:-1], 12), 16), 16, notes)
    fit(cost, train, valid=valid, epochs=3)
