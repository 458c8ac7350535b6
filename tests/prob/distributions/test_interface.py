"""What every distribution promises: shapes, dtypes, gradients, checks and pickling."""

import contextlib
import pickle

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytensor.graph.traversal import ancestors
from scipy import special, stats

from brickutils import function, get_rng, grad, scan
from brickutils.bricks import Logistic, Softmax
from brickutils.engine._interpreter import Interpreter
from brickutils.prob import constraints
from brickutils.prob import distributions as dist
from brickutils.prob.distributions.shapes import broadcast_shapes, shape_of


def classes(x, count=3):
    return x[..., None] * np.linspace(1, 2, count).astype(x.dtype)


# Each takes a parameter between 0 and 1.
MAKERS = {
    "Exponential": dist.Exponential,
    "Normal": lambda x, **options: dist.Normal(0.1, x, **options),
    "LogNormal": lambda x, **options: dist.LogNormal(0.1, x, **options),
    "Laplace": lambda x, **options: dist.Laplace(0.1, x, **options),
    "Uniform": lambda x, **options: dist.Uniform(0, x, **options),
    "Gamma": lambda x, **options: dist.Gamma(x, 0.7, **options),
    "Beta": lambda x, **options: dist.Beta(x, 1.7, **options),
    "Poisson": dist.Poisson,
    "Bernoulli": dist.Bernoulli,
    "Bernoulli-logits": lambda x, **options: dist.Bernoulli(logits=x, **options),
    "Categorical": lambda x, **options: dist.Categorical(classes(x) + 1, **options),
    "Categorical-many": lambda x, **options: dist.Categorical(logits=classes(x, 20), **options),
    "Relaxed": lambda x, **options: dist.RelaxedOneHotCategorical(x, [0.2, 0.8], **options),
    "Delta": dist.Delta,
}
each_kind = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


def statistics(fn):
    found = [fn.mean, fn.variance, fn.stddev] if not fn.event_shape else []
    for method in (fn.entropy, lambda: fn.cdf(0.1), lambda: fn.icdf(0.1)):
        with contextlib.suppress(NotImplementedError):
            found.append(method())
    return found


@each_kind
def test_expanding_keeps_static_shapes_and_draws_anew(make):
    x, n = pt.tensor(shape=(1, None)), pt.lscalar()
    small = make(x)
    fn = small.expand((1, n, 5, x.shape[1]))
    assert type(fn) is type(small) and len(small.batch_shape) == 2
    draw = fn.sample((2, 1), get_rng(seed=1))
    assert draw.type.shape == (2, 1, 1, None, 5, None, *fn.event_shape)
    outputs = [fn.log_prob(draw), fn.log_prob(small.sample()), *statistics(fn)]
    assert outputs[0].type.shape == (2, 1, 1, None, 5, None)
    assert {out.type.shape for out in outputs[1:]} == {(1, None, 5, None)}
    values = Interpreter({x: np.array([[0.3, 0.4, 0.6]]), n: np.array(4)})
    drawn, log_prob, *others = (values[out] for out in (draw, *outputs))
    assert log_prob.shape == (2, 1, 1, 4, 5, 3) and np.isfinite(log_prob).all()
    assert {other.shape for other in others} == {(1, 4, 5, 3)}
    assert isinstance(fn, dist.Delta) or (drawn.std(axis=3).any() and drawn.std(axis=4).any())


@each_kind
def test_float32_stays(make, float32):
    x = pt.vector()
    fn = make(x)
    draw = fn.sample()
    assert draw.dtype == ("int64" if isinstance(fn, dist.Categorical) else "float32")
    assert {out.dtype for out in statistics(fn)} <= {"float32"}
    for dtype in ("float32", "int64", "bool"):
        log_prob = fn.log_prob(pt.tensor(dtype=dtype, shape=draw.type.shape))
        assert log_prob.dtype == "float32"
        assert "float64" not in {getattr(v, "dtype", None) for v in ancestors([log_prob])}


@each_kind
def test_log_prob_has_right_and_finite_gradients_and_spreads_nan(make):
    x, value = pt.scalar(), pt.tensor(shape=make(pt.scalar()).event_shape)
    log_prob = make(x).log_prob(value)
    gradient = pytensor.grad(log_prob, x, disconnected_inputs="ignore")
    compute = function([x, value], [log_prob, gradient])
    draw = Interpreter({x: np.array(0.4)})[make(x).sample(rng=get_rng(seed=1))]
    if not isinstance(make(x), dist.Delta):
        difference = (compute(0.4 + 1e-6, draw)[0] - compute(0.4 - 1e-6, draw)[0]) / 2e-6
        assert_allclose(compute(0.4, draw)[1], difference, rtol=1e-6)
    for edge in (-1.5, 0.0, 1.0, 99.5):
        assert np.isfinite(compute(0.4, np.full(value.type.shape, edge))[1])
    for given in [(np.nan, 0.5), (np.nan, 1), (np.nan, 0), (np.nan, -1), (0.5, np.nan)]:
        assert np.isnan(compute(given[0], np.full(value.type.shape, given[1], float))[0]), given


@each_kind
def test_pickling(make):
    x = pt.vector()
    x, fn = pickle.loads(pickle.dumps((x, make(x).expand((2, 3)).to_event(1))))
    assert Interpreter({x: np.array([0.1, 0.2, 0.3])})[fn.log_prob(fn.sample())].shape == (2,)


def scored_draw(fn, rng):
    return fn.log_prob(fn.rsample(rng=rng) if fn.has_rsample else fn.sample(rng=rng))


@pytest.mark.parametrize("backend", ["numba", "jax"])
@pytest.mark.parametrize("name", ["Beta", "Categorical", "Categorical-many", "Relaxed", "Delta"])
def test_draws_and_gradients_compile(name, backend, float32):
    if backend == "jax":
        pytest.importorskip("jax")
    x = pt.vector()
    log_prob = scored_draw(MAKERS[name](x), get_rng(seed=1))
    outputs = [log_prob, grad((x * log_prob).sum(), x)]
    results = np.array(function([x], outputs, backend=backend)([0.25, 0.5]))
    assert np.isfinite(results).all() and results.dtype == "float32"


@pytest.mark.parametrize("name", ["Gamma", "Poisson", "Categorical-many"])
def test_draws_and_gradients_inside_a_loop(name):
    x, rng = pt.matrix(), get_rng(seed=1)
    log_probs = scan(lambda row: scored_draw(MAKERS[name](row), rng), sequences=[x])[0]
    values, gradient = function([x], [log_probs, grad(log_probs.sum(), x)])(np.full((20, 2), 0.6))
    assert np.isfinite(values).all() and np.isfinite(gradient).all()
    assert len(np.unique(values[:, 0])) > 1


def test_continuous_draws_stay_strictly_inside(float32):
    a, rng = pt.scalar(), get_rng(seed=1)
    bounded = [
        (dist.Gamma(a, 1), 0, np.inf),
        (dist.Beta(a, a), 0, 1),
        (dist.Uniform(1000, 1000 + a), 1000, np.float32(1000.001)),
        (dist.Exponential(1 / a), 0, np.inf),
        (dist.LogNormal(0, 1 / a), 0, np.inf),
        (dist.RelaxedOneHotCategorical(a, logits=[0, -np.inf, 3]), 0, 1),
        (dist.RelaxedOneHotCategorical(a, logits=[0, 1, 3]), 0, 1),
    ]
    for number, (fn, low, high) in enumerate(bounded):
        draw = fn.rsample(3000, rng)
        log_prob = fn.log_prob(draw)
        outputs = [draw, log_prob, grad(log_prob.sum(), a)]
        drawn, density, gradient = function([a], outputs)(np.float32(1e-3))
        assert ((low < drawn) & (drawn < high)).all(), number
        assert number == 5 or (np.isfinite(density).all() and np.isfinite(gradient)), number


def test_sample_has_no_gradient_and_rsample_has():
    rate = pt.scalar()
    fn = dist.Exponential(rate)
    fixed, draw = fn.sample(), fn.rsample()
    outputs = [fixed, grad(fixed * rate, rate), draw, grad(draw, rate)]
    fixed, of_fixed, draw, of_draw = function([rate], outputs)(2)
    assert_allclose([of_fixed, of_draw], [fixed, -draw / 2])
    with pytest.raises(NotImplementedError, match="Use sample"):
        dist.Poisson(1).rsample()


@pytest.mark.parametrize("backend", ["numpy", "numba", "jax"])
def test_a_gamma_draw_keeps_its_quantile(backend):
    if backend == "jax":
        pytest.importorskip("jax")
    a, values = pt.vector(), np.repeat([1, 2.5, 40, 1e4], 50)
    draw = dist.Gamma(a, 1).rsample(rng=get_rng(seed=1))
    drawn, slope = function([a], [draw, grad(draw.sum(), a)], backend=backend)(values)
    quantile = special.gammainc(values, drawn)
    above, below = (special.gammaincinv(values * (1 + h), quantile) for h in (1e-5, -1e-5))
    assert_allclose(slope, (above - below) / (2e-5 * values), rtol=1e-6)


def test_gradients_of_gamma_and_beta_draws_are_unbiased():
    a, rng, values = pt.vector(), get_rng(seed=1), np.array([0.05, 0.6, 3])
    means = [fn.rsample(40_000, rng).mean(axis=0) for fn in (dist.Gamma(a, 2), dist.Beta(2, a))]
    of_gamma, of_beta = function([a], [grad(mean.sum(), a) for mean in means])(values)
    assert_allclose(of_gamma, 0.5, rtol=0.05)
    assert_allclose(of_beta, -2 / (2 + values) ** 2, rtol=0.05)


@pytest.mark.parametrize("kind", [dist.Bernoulli, dist.Categorical])
@pytest.mark.parametrize(
    ("name", "values"), [("probs", [0, 1]), ("logits", [-np.inf, -100, 100, np.inf])]
)
def test_gradients_are_finite_at_certainty(kind, name, values, float32, backend):
    x = pt.vector()
    pair = pt.stack([1 - x if name == "probs" else pt.zeros_like(x), x], axis=-1)
    fn = kind(**{name: x if kind is dist.Bernoulli else pair})
    log_probs = fn.log_prob(fn.enumerate_support(expand=False))
    others = [fn.entropy(), dist.kl_divergence(fn, kind(0.3 if kind is dist.Bernoulli else [7, 3]))]
    gradients = [grad(out.sum(), x) for out in (log_probs, *others)]
    masses, entropy, divergence, *slopes = function([x], [log_probs, *others, *gradients])(values)
    ones = np.array(values) > 0
    assert_allclose(np.exp(masses), [~ones, ones], atol=1e-30)
    assert_allclose(entropy, 0, atol=1e-30)
    assert_allclose(divergence, -np.log(np.where(ones, 0.3, 0.7)), rtol=1e-6)
    assert np.isfinite(slopes).all()


def test_probabilities_from_a_logistic_or_a_softmax_do_not_saturate(float32):
    x = pt.matrix()
    flip, pick = dist.Bernoulli(Logistic().apply(x)), dist.Categorical(Softmax().apply(x))
    of_flip, of_pick = function([x], [flip.log_prob([[0, 1]]), pick.log_prob(1)])([[200, -200]])
    assert_allclose([*of_flip[0], *of_pick], [-200, -200, -400])


@pytest.mark.parametrize("count", [3, 50, None])
def test_categorical(count):
    logits = np.random.default_rng(0).normal(size=(2, 1, count or 5))
    logits[..., -1] = logits[0, 0, 0] = -np.inf
    expected = special.log_softmax(logits, axis=-1)
    x = pt.tensor(shape=(None, 1, count))
    fn = dist.Categorical(logits=x)
    values = fn.enumerate_support(expand=False)
    assert values.type.shape == (count, 1, 1) and values.dtype == "int64"
    outputs = [fn.log_prob(values), fn.log_prob([-1, 0.5, 50, 1]), fn.entropy()]
    outputs += [fn.sample(20_000, get_rng(seed=1)), fn.enumerate_support()]
    assert outputs[0].type.shape == (count, None, 1)
    each, outside, entropy, draws, expanded = function([x], outputs)(logits)
    assert_allclose(each, np.moveaxis(expected, -1, 0))
    assert_allclose(outside, [[-np.inf] * 3 + [row[0, 1]] for row in expected])
    assert_allclose(entropy, stats.entropy(np.exp(expected), axis=-1))
    assert expanded.shape == each.shape
    shares = (draws[..., None] == np.arange(logits.shape[-1])).mean(axis=0)
    assert_allclose(shares, np.exp(expected), atol=0.012)
    assert not shares[np.isinf(logits)].any()


def test_many_classes_and_many_draws_need_little_memory():
    fn = dist.Categorical(logits=np.zeros(300_000))
    assert_allclose(function([], fn.log_prob(fn.sample(100_000)))(), -np.log(300_000))


def test_the_relaxed_density_is_that_of_its_draws():
    fn = dist.RelaxedOneHotCategorical(0.7, [0.2, 0.8])
    x = np.array([1e-9, 0.1, 0.5, 0.99])
    log_odds = stats.logistic(np.log(0.2 / 0.8) / 0.7, 1 / 0.7)
    outputs = [fn.log_prob(np.stack([x, 1 - x], -1)), fn.sample(4000, get_rng(seed=1))]
    log_prob, draws, outside = function([], [*outputs, fn.log_prob([0.5, 0.6])])()
    assert_allclose(log_prob, log_odds.logpdf(special.logit(x)) - np.log(x * (1 - x)))
    assert stats.kstest(special.logit(draws[:, 0]), log_odds.cdf).pvalue > 1e-3
    assert outside == -np.inf


def test_delta():
    fn = dist.Delta([[1, 2], [3, 4]], log_density=[-1, -2], event_dim=1)
    assert (fn.batch_shape, fn.event_shape, fn.sample().dtype) == ((2,), (2,), "int64")
    assert_array_equal(function([], fn.log_prob([3, 4]))(), [-np.inf, -2])


def test_to_event():
    base = dist.Normal(np.zeros((2, 3, 4)), 2)
    fn = base.to_event(1).to_event(1).expand((5, 2))
    assert base.to_event(0) is base and base.to_event().event_shape == (2, 3, 4)
    assert (fn.batch_shape, fn.event_shape, fn.support.event_dim) == ((5, 2), (3, 4), 2)
    log_prob, entropy = function([], [fn.log_prob(1), fn.entropy()])()
    assert_allclose(log_prob, np.full((5, 2), 12 * stats.norm(0, 2).logpdf(1)))
    assert_allclose(entropy, np.full((5, 2), 12 * stats.norm(0, 2).entropy()))


class Shifted(dist.Distribution):
    """Knows nothing of its batch shape once it is made."""

    has_rsample = True

    def __init__(self, loc):
        self.loc = pt.as_tensor_variable(loc)
        super().__init__(shape_of(self.loc))

    def rsample(self, sample_shape=(), rng=None):
        return self.loc + rng.uniform((*sample_shape, *shape_of(self.loc)))

    def log_prob(self, value):
        return -abs(value - self.loc)


def test_a_subclass_expands_with_no_code_of_its_own():
    loc = np.array([[0.0], [10.0]])
    fn = Shifted(loc).expand((3, 2, 4))
    draws, log_prob = function([], [fn.sample(5), fn.log_prob(0)])()
    assert_array_equal(np.floor(draws), np.broadcast_to(loc, (5, 3, 2, 4)), strict=True)
    assert_array_equal(log_prob, np.broadcast_to(-loc, (3, 2, 4)), strict=True)
    assert len(np.unique(draws)) == draws.size


def test_validation(backend):
    rate, value = pt.scalar(), pt.scalar()
    fn = dist.Exponential(rate, validate_args=True)
    log_prob = function([rate, value], fn.expand((2,)).log_prob(value))
    assert_allclose(log_prob(1, 2), -2)
    with pytest.raises(ValueError, match="rate must be in positive"):
        log_prob(0, 2)
    with pytest.raises(ValueError, match="value must be in nonnegative"):
        log_prob(1, -2)
    assert fn.arg_constraints == {"rate": constraints.positive}


@each_kind
def test_valid_arguments_pass_validation(make):
    x = pt.vector()
    fn = make(x, validate_args=True)
    assert np.isfinite(Interpreter({x: np.array([0.3, 0.5])})[fn.log_prob(fn.sample())]).all()


MISTAKES = {
    "scale must be in positive; got -1": lambda: dist.Normal(0, -1, validate_args=True),
    "low must be in less_than": lambda: dist.Uniform(2, 1, validate_args=True),
    "probs must be in simplex": lambda: dist.Categorical([-1, 2], validate_args=True),
    "value must be in boolean": lambda: dist.Bernoulli(0.5, validate_args=True).log_prob(0.3),
    "either probs= or logits=": lambda: dist.Bernoulli(0.5, 0),
    "a last axis": lambda: dist.Categorical(0.5),
    r"loc, scale.*\(2,\) and \(3,\)": lambda: dist.Normal([0, 0], [1, 1, 1]),
    "value does not fit": lambda: dist.Normal([0, 0], 1).log_prob([1, 1, 1]),
    "does not expand": lambda: dist.Normal([0, 0], 1).expand((1,)),
    "cannot become event axes": lambda: dist.Normal(0, 1).to_event(1),
    "rate must be a number": lambda: dist.Poisson("many"),
    "sample_shape must be a tuple": lambda: dist.Poisson(1).sample((0.5,)),
    "event_dim must be": lambda: dist.Delta(1, event_dim=1),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(message):
    with pytest.raises((ValueError, TypeError), match=message):
        MISTAKES[message]()


def test_broadcasting_prefers_known_sizes():
    n = pt.lscalar()
    assert broadcast_shapes((n, n, 1), (2, 3, 1, 1)) == (2, 3, n, 1)
    assert broadcast_shapes() == ()
