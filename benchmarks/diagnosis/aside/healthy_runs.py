"""Healthy runs whose course looks suspicious."""

import numpy as np
from builders import cross_entropy, dense, run
from cases import confirm, healthy
from measures import curve, learned
from problems import blobs, split

from brickutils import bricks as b
from brickutils import fit
from brickutils.algorithms import Adam


@healthy()
def second_run_of_a_converged_model():
    train, valid = split(blobs(1200))
    cost = cross_entropy(dense((10, 8, 3), b.Tanh))
    fit(cost, train, epochs=10, step_rule=Adam(0.01))
    loop = run(cost, train, valid, epochs=12, rule=Adam(1e-4))
    learned(loop, 0.4)
    confirm("range over the first cost", np.ptp(curve(loop)) / curve(loop)[0], below=0.05)
