"""Infer the rate of arrivals from the waits between them, and compare with the exact posterior."""

import numpy as np
import pytensor.tensor as pt

from brickutils import ExponentialDecay, function, prob
from brickutils.algorithms import Adam

# Minutes between 200 arrivals, which come at 2.5 a minute.
waits = np.random.default_rng(0).exponential(1 / 2.5, size=200)


def model():
    loc = prob.param("loc", 0.0)
    scale = prob.param("scale", 0.5, constraint=prob.positive)
    rate = prob.sample("rate", prob.Gamma(2, 1), guide=prob.LogNormal(loc, scale))
    with prob.plate("data", len(waits), batch_size=50) as index:
        prob.sample("wait", prob.Exponential(rate), obs=pt.as_tensor_variable(waits)[index])


print(prob.trace(model).format_shapes(), end="\n\n")

rule = Adam(0.05)
result = prob.optimize(
    model,
    steps=3000,
    opt_method=rule,
    estimator=prob.ELBO(samples=8),
    extensions=[ExponentialDecay(rule.learning_rate, 0.998)],
)
print(
    f"ELBO: {np.mean(result.history[:10]):.1f} at first, {np.mean(result.history[-500:]):.1f} now"
)

# The Gamma prior is conjugate to the waits, so the true posterior is known.
posteriors = {
    "fitted": prob.LogNormal(result.parameters["loc"], result.parameters["scale"]),
    "exact": prob.Gamma(2 + len(waits), 1 + waits.sum()),
}
for name, posterior in posteriors.items():
    mean, deviation = function([], [posterior.mean, posterior.stddev])()
    print(f"{name} rate: {mean:.3f} +- {deviation:.3f} a minute")
