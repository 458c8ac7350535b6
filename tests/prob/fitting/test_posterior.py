"""The table of the fitted posterior, against those that have a closed form."""

import pickle

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from brickutils import ExponentialDecay, prob
from brickutils.algorithms import Adam
from brickutils.bricks import Linear
from brickutils.bricks.initialization import Constant
from brickutils.data import as_stream


def test_automatic_guides_find_the_exact_posterior():
    prior, seen = np.array([[1, 0.9], [0.9, 1]]), np.array([1.0, 2.0])
    counts = np.array([60, 30, 5])

    def model():
        z = prob.sample("z", prob.MultivariateNormal(np.zeros(2), prior))
        prob.sample("x", prob.Normal(z, 1).to_event(1), obs=seen)
        shares = prob.sample("shares", prob.Dirichlet(np.ones(3)))
        with prob.plate("data", 95):
            prob.sample("k", prob.Categorical(shares), obs=np.repeat(range(3), counts))

    rule = Adam(0.1, beta2=0.95)
    decay = ExponentialDecay(rule.learning_rate, 0.02 ** (1 / 200))
    with pytest.warns(UserWarning, match="no guide"):
        result = prob.optimize(
            model, steps=200, opt_method=rule, estimator=prob.ELBO(1), extensions=[decay]
        )
    posterior = result.posterior(300)
    covariance = np.linalg.inv(np.linalg.inv(prior) + np.eye(2))
    assert_allclose(posterior["z"].mean(axis=0), covariance @ seen, atol=0.12)
    assert_allclose(np.cov(posterior["z"].T), covariance, atol=0.1)
    exact = stats.dirichlet(1 + counts)
    assert_allclose(posterior["shares"].mean(axis=0), exact.mean(), atol=0.015)
    assert_allclose(posterior["shares"].std(axis=0), exact.var() ** 0.5, rtol=0.2)


def test_the_table_has_each_element_of_a_subsampled_plate():
    def model():
        loc = prob.param("loc", 1000 + np.arange(25.0))
        prob.sample("k", prob.Bernoulli(0.5), infer={"enumerate": "parallel"})
        with prob.plate("data", 25, batch_size=5) as index:
            prob.sample("z", prob.StudentT(1), guide=prob.Normal(loc[index], 0.01))

    result = prob.optimize(model, steps=0)
    posterior = result.posterior(50)
    assert_allclose(posterior["z"].mean(axis=0), 1000 + np.arange(25), atol=0.01)
    x = posterior["z"][:, 3]
    (row,) = [line.split() for line in repr(posterior).splitlines() if "z[3]" in line]
    figures = [x.mean(), x.std(), *np.percentile(x, [5, 50, 95])]
    assert_allclose(np.array(row[1:], float), figures, atol=1e-3)
    assert "z: 5 more" in repr(posterior) and "'k' is summed out" in posterior.caption
    assert np.array_equal(result.posterior(50, "z*")["z"], posterior["z"])
    assert not np.array_equal(result.posterior(50, seed=5)["z"], posterior["z"])
    with pytest.raises(ValueError, match="No latent site matches 'y'"):
        result.posterior(sites="y")
    with pytest.raises(ValueError, match="pickled result"):
        pickle.loads(pickle.dumps(result)).posterior()


def test_a_guide_that_is_computed_from_data_by_a_brick_of_the_model():
    def model(x):
        encoder = Linear(1, 1, weights_init=Constant(2), biases_init=Constant(0))
        encoder.initialize()
        with prob.plate("data", 100, batch_size=x.shape[0]):
            guide = prob.Normal(encoder.apply(x)[:, 0], 1e-6)
            prob.sample("z", prob.Normal(pt.zeros(()), 1), guide=guide)

    stream = as_stream({"x": np.ones((4, 1))})
    result = prob.optimize(model, steps=3, opt_method="sgd", data_stream=stream)
    with pytest.raises(ValueError, match=r"'z' needs batch= with \['x'\]"):
        result.posterior()
    W, b = (result.parameters[f"/linear/{name}"].item() for name in "Wb")
    drawn = result.posterior(2, batch={"x": [[1.0], [3.0]]})["z"]
    assert_allclose(drawn, [[W + b, 3 * W + b]] * 2, atol=1e-4)
