import os
import random

import numpy as np
import pytest

from brickutils import Checkpoint, Resume
from tests.training.checkpoints.own_loops import TRIGGERS, build


def saver(path, callback, when):
    counter = "epochs_done" if "epoch" in callback else "iterations_done"
    saving = Checkpoint(path, after_training=False)
    return saving.add_condition([callback], lambda log: log.status[counter] == when)


@pytest.mark.parametrize("seed", range(int(os.environ.get("LOOPS", 120))))
def test_a_loop_of_own_parts_resumes_bit_for_bit_from_any_callback(seed, tmp_path, caplog):
    pick, path = random.Random(-seed), tmp_path / "run.tar"
    callback = pick.choice(TRIGGERS)
    when = pick.randint("after" in callback, 1 if "epoch" in callback else 5)
    expected = build(seed, saver(path, callback, when))()
    # The resumed run saves again, and a third goes on from that.
    again = saver(tmp_path / "again.tar", callback, when + 1)
    np.testing.assert_equal(build(seed, Resume(path), again)(), expected)
    np.testing.assert_equal(build(seed, Resume(tmp_path / "again.tar"))(), expected)
    assert not [x for x in caplog.messages if "epochs of the stream again" not in x]
