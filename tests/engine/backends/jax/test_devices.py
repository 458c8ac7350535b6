"""What JAX is asked to do, as far as a CPU can show it."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from brickutils import function, grad
from brickutils.engine.convolution import convolve


@pytest.fixture
def requests(monkeypatch):
    """The text of each program that is given to JAX, with its options for XLA."""
    found, jit = [], jax.jit

    def spy(step, **options):
        def run(*arguments):
            found.append((str(jax.make_jaxpr(step)(*arguments)), options["compiler_options"]))
            return jit(step, **options)(*arguments)

        return run

    monkeypatch.setattr(jax, "jit", spy)
    return found


def run_products():
    a, images = pt.fmatrix(), pt.ftensor4()
    cost = pt.tanh(a @ a).sum() + pt.tanh(convolve(images, images)).sum()
    function([a, images], grad(cost, [a, images]))(np.ones((2, 2), "f"), np.ones((2,) * 4, "f"))


def test_products_ask_for_full_precision_and_the_same_bits(requests):
    run_products()
    ((text, options),) = requests
    products = text.count("dot_general[") + text.count("conv_general_dilated[")
    assert products == text.count("precision=(Precision.HIGHEST, Precision.HIGHEST)") == 6
    assert options == {"xla_gpu_deterministic_ops": True}


def test_the_user_may_ask_for_less(requests, monkeypatch):
    jax.devices()
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_deterministic_ops=false")
    with jax.default_matmul_precision("tensorfloat32"):
        run_products()
    ((text, options),) = requests
    assert "HIGHEST" not in text and not options


@pytest.mark.parametrize(
    ("images", "filters", "border_mode", "step", "flip"),
    [
        ((2, 3, 1, 8), (1, 3, 3, 2), "half", (3, 2), False),
        ((1, 2, 2, 1), (2, 2, 4, 3), "full", (1, 2), True),
        ((2, 1, 5), (2, 1, 2), (3,), (4,), True),
    ],
)
def test_a_window_may_be_larger_than_what_it_slides_over(images, filters, border_mode, step, flip):
    values = [np.random.default_rng(0).normal(size=shape) for shape in (images, filters)]
    inputs = [pt.tensor(shape=[None] * len(images)) for _ in values]
    slopes = grad(pt.sin(convolve(*inputs, border_mode, step, filter_flip=flip)).sum(), inputs)
    found, plain = (function(inputs, slopes, backend=name)(*values) for name in ("jax", "numpy"))
    for ours, theirs in zip(found, plain, strict=True):
        assert_allclose(ours, theirs, atol=1e-12)


def test_each_rank_of_a_machine_takes_its_own_device(tmp_path):
    script = """
import pathlib, brickutils.distributed
total = brickutils.shared_floatx([1.0])
brickutils.function([], updates={total: total + 1})()
(device,) = vars(total.container)["storage"][0].array.devices()
pathlib.Path(f"rank {brickutils.distributed.rank()} on {device.id}").touch()
"""
    launcher = os.path.join(os.path.dirname(sys.executable), "mpiexec")
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2", "MPIEXEC_TIMEOUT": "200"}
    command = [launcher, "-n", "2", sys.executable, "-c", script]
    subprocess.run(
        command, cwd=tmp_path, env=os.environ | settings, stdin=subprocess.DEVNULL, check=True
    )
    assert {path.name for path in tmp_path.iterdir()} == {"rank 0 on 0", "rank 1 on 1"}
