from datetime import timedelta

import pytest

from brickutils import extensions as e
from brickutils.extensions._stopping import finishing
from tests.training.problems import Do, Regression


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Return a function that goes on with one run, in which a batch takes ten seconds."""
    now = [0]
    monkeypatch.setattr(finishing, "monotonic", lambda: now[0])

    def wait(loop):
        now[0] += 10

    def run(limit, batches=20):
        now[0] += 1000
        saving = e.Resume(tmp_path / "run.tar"), e.Checkpoint(tmp_path / "run.tar")
        end = e.FinishAfter(after_n_batches=batches)
        loop = Regression().run(Do(wait, after_batch=True), limit, *saving, end)
        return loop.status["iterations_done"]

    return run


def test_time_counts_across_resumes_but_not_between_them(run):
    assert run(e.FinishAfterTime(45), batches=2) == 2
    assert run(e.FinishAfterTime(45)) == 5
    assert run(e.FinishAfterTime(45)) == 5
    assert run(e.FinishAfterTime(timedelta(minutes=1))) == 6
    assert run(e.FinishAfterTime(15, across_resumes=False)) == 8


@pytest.mark.parametrize("duration", [0, float("nan"), "1:00", timedelta(-1)])
def test_a_duration_is_positive(duration):
    with pytest.raises(ValueError, match="duration"):
        e.FinishAfterTime(duration)
