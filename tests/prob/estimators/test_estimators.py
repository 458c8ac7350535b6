"""Each estimator against exact gradients and known posteriors."""

import contextlib
import itertools

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import special, stats

from brickutils import ExponentialDecay, GradientDescent, Model, find, function, grad, prob, scan
from brickutils.algorithms import Adam, Scale
from brickutils.bricks import Linear
from brickutils.bricks.initialization import Constant
from brickutils.engine._traversal import variables_of

DATA = np.random.default_rng(0).normal(1.5, 1, 20)
WAITS = np.random.default_rng(1).exponential(0.5, 20)
POSTERIOR = DATA.sum() / 21, 21**-0.5
ENUMERATE = {"enumerate": "parallel"}


def fit(model, estimator, steps=1000, rate=0.05, **options):
    rule = Adam(rate)
    decay = ExponentialDecay(rule.learning_rate, 0.01 ** (1 / steps))
    return prob.optimize(
        model, steps=steps, opt_method=rule, estimator=estimator, extensions=[decay], **options
    )


def gradients(cost, calls):
    """Return the cost and then each entry of its gradient, by parameter name, on each call."""
    graph = Model(cost)
    parameters = sorted(graph.parameters, key=lambda x: x.name)
    flat = pt.concatenate([cost[None], *(g.ravel() for g in grad(cost, parameters))])
    step = function([], flat, updates=graph.updates)
    return np.array([step() for _ in range(calls)])


def assert_unbiased(cost, exact_cost, at, calls=60):
    """Hold the mean cost and gradient to ``exact_cost`` and its finite differences."""
    at = np.array(at, float)
    slopes = [(exact_cost(at + h) - exact_cost(at - h)) / 2e-5 for h in 1e-5 * np.eye(len(at))]
    wanted, found = np.array([exact_cost(at), *slopes]), gradients(cost, calls)
    error = found.std(axis=0) / np.sqrt(calls)
    assert (error < 0.03 * np.abs(wanted).max()).all(), "too noisy to tell"
    assert (np.abs(found.mean(axis=0) - wanted) <= 4 * error + 1e-6).all(), (found.mean(0), wanted)


def normal_normal(batch_size=None, guided=True):
    loc, scale = prob.param("loc", 0.0), prob.param("scale", 1.0, constraint=prob.positive)
    mean = prob.sample("mean", prob.Normal(0, 1), guide=prob.Normal(loc, scale))
    with prob.plate("data", len(DATA), batch_size) as index:
        prob.sample("x", prob.Normal(mean, 1), obs=pt.as_tensor_variable(DATA)[index])


@pytest.mark.parametrize("batch_size", [None, 5])
def test_normal_normal(batch_size):
    result = fit(lambda: normal_normal(batch_size), prob.ELBO(samples=8))
    assert result.parameters["loc"] == pytest.approx(POSTERIOR[0], abs=0.05)
    assert result.parameters["scale"] == pytest.approx(POSTERIOR[1], rel=0.08)
    evidence = stats.multivariate_normal(np.zeros(20), np.eye(20) + 1).logpdf(DATA)
    assert np.mean(result.history[-500:]) == pytest.approx(
        evidence, abs=0.5 if batch_size else 0.02
    )


@pytest.mark.parametrize("batch_size", [None, 10])
def test_gamma_exponential(batch_size):
    def model():
        shape, mean = (prob.param(name, 2.0, prob.positive) for name in ("shape", "mean"))
        rate = prob.sample("rate", prob.Gamma(2, 1), guide=prob.Gamma(shape, shape / mean))
        with prob.plate("data", len(WAITS), batch_size) as index:
            prob.sample("wait", prob.Exponential(rate), obs=pt.as_tensor_variable(WAITS)[index])

    result = fit(model, prob.ELBO(samples=128), 500, rate=0.15)
    assert result.parameters["mean"] == pytest.approx(22 / (1 + WAITS.sum()), rel=0.04)
    assert result.parameters["shape"] == pytest.approx(22, rel=0.12)


X = np.array([-0.5, 0.4, 2.0])
EXACT_COINS = special.expit(special.logit(0.3) + 2 * X - 2)


def coins(infer=None, batch_size=None, offset=0.0):
    logits = prob.param("logits", [0.5, -0.5, 0.0])
    with prob.plate("data", 3, batch_size) as index:
        z = prob.sample(
            "z", prob.Bernoulli(0.3), guide=prob.Bernoulli(logits=logits[index]), infer=infer
        )
        prob.sample("x", prob.Normal(2 * z, 1), obs=pt.as_tensor(X)[index])
        prob.factor("offset", offset * (1 + 0 * z))


def coins_cost(logits):
    z = np.array([[0], [1]])
    q = np.where(z, special.expit(logits), special.expit(-logits))
    return (q * (np.log(q) - stats.bernoulli(0.3).logpmf(z) - stats.norm(2 * z).logpdf(X))).sum()


@pytest.mark.parametrize(
    ("infer", "samples", "steps", "error"), [(None, 96, 400, 0.02), (ENUMERATE, 1, 1000, 1e-3)]
)
def test_a_discrete_posterior(infer, samples, steps, error):
    result = fit(lambda: coins(infer), prob.ELBO(samples), steps, rate=0.2)
    np.testing.assert_allclose(special.expit(result.parameters["logits"]), EXACT_COINS, atol=error)


def test_a_latent_that_is_summed_out_gives_the_exact_likelihood():
    def model():
        weight = prob.param("weight", 0.3, prob.unit_interval)
        with prob.plate("data", 3):
            z = prob.sample("z", prob.Bernoulli(weight), infer=ENUMERATE)
            prob.sample("x", prob.Normal(2 * z, 1), obs=X)

    def exact(u):
        weight = special.expit(u[0])
        return -np.log((1 - weight) * stats.norm(0).pdf(X) + weight * stats.norm(2).pdf(X)).sum()

    assert_unbiased(prob.ELBO()(model), exact, [special.logit(0.3)], calls=2)


@pytest.mark.parametrize("batch_size", [None, 10])
def test_the_pathwise_gradient_is_unbiased(batch_size):
    def exact(u):
        loc, variance = u[0], np.exp(2 * u[1])
        fit = stats.norm(loc).logpdf(DATA).sum() - 10 * variance
        return (loc**2 + variance - 1) / 2 - u[1] - fit

    assert_unbiased(prob.ELBO(samples=50)(normal_normal, batch_size), exact, [0, 0], calls=300)


@pytest.mark.parametrize("batch_size", [None, 2])
@pytest.mark.parametrize("kind", ["baselines", "plain", "enumerated"])
def test_the_discrete_gradient_is_unbiased(kind, batch_size):
    estimator = prob.ELBO(samples=200, avg_baselines=kind == "baselines")
    cost = estimator(coins, ENUMERATE if kind == "enumerated" else None, batch_size)
    assert_unbiased(cost, coins_cost, [0.5, -0.5, 0], calls=400)


@pytest.mark.parametrize("enumerated", ["", "a", "ab", "b"])
def test_so_is_that_of_a_hierarchy(enumerated):
    def model():
        u = prob.param("u", [0.3, -0.4, 0.8])
        infer = {name: ENUMERATE if name in enumerated else None for name in "ab"}
        a = prob.sample(
            "a", prob.Bernoulli(0.4), guide=prob.Bernoulli(logits=u[0]), infer=infer["a"]
        )
        with prob.plate("data", 3):
            guide = prob.Bernoulli(logits=u[1] + u[2] * (a if enumerated != "a" else 1))
            b = prob.sample("b", prob.Bernoulli(0.2 + 0.6 * a), guide=guide, infer=infer["b"])
            prob.sample("x", prob.Normal(2 * b, 1), obs=X)

    def exact(u):
        total = 0
        for a, *b in itertools.product([0, 1], repeat=4):
            chance = special.expit(u[1] + u[2] * (a if enumerated != "a" else 1))
            log_q = stats.bernoulli(special.expit(u[0])).logpmf(a)
            log_q += stats.bernoulli(chance).logpmf(b).sum()
            log_p = stats.bernoulli(0.4).logpmf(a) + stats.bernoulli(0.2 + 0.6 * a).logpmf(b).sum()
            log_p += stats.norm(2 * np.array(b)).logpdf(X).sum()
            total += np.exp(log_q) * (log_q - log_p)
        return total

    assert_unbiased(prob.ELBO(samples=2000)(model), exact, [0.3, -0.4, 0.8])


def test_so_is_that_of_choices_inside_a_loop():
    def model():
        logit = prob.param("logit", 0.4)

        def step(total):
            guide = prob.Bernoulli(logits=logit - total)
            return total + prob.sample("move", prob.Bernoulli(0.5), guide=guide)

        totals, _ = scan(step, outputs_info=pt.zeros(()), n_steps=3)
        prob.sample("end", prob.Normal(totals[-1], 1), obs=3.0)

    def exact(u):
        moves = np.array(list(itertools.product([0, 1], repeat=3)))
        log_q = stats.bernoulli(special.expit(u[0] - moves.cumsum(1) + moves)).logpmf(moves).sum(1)
        return np.exp(log_q) @ (log_q - 3 * np.log(0.5) - stats.norm(moves.sum(1)).logpdf(3))

    assert_unbiased(prob.ELBO(samples=2)(model), exact, [0.4], calls=800)


def test_baselines_lower_the_variance():
    spreads = [
        gradients(prob.ELBO(avg_baselines=on)(coins, offset=-10.0), 400)[50:, 1:].var(axis=0)
        for on in (True, False)
    ]
    assert (spreads[0] < spreads[1] / 20).all()


def test_the_weight_holds_only_what_depends_on_each_element():
    def model():
        prob.sample("unrelated", prob.Normal(0, 1), obs=30.0)
        coins()

    cost = prob.ELBO(avg_baselines=False)(model)
    (z,), (logits,) = find(cost, "z"), Model(cost).parameters
    drawn, gradient = function([], [z, grad(cost, logits)])()
    q = special.expit([0.5, -0.5, 0])
    own = stats.bernoulli(q).logpmf(drawn) - stats.bernoulli(0.3).logpmf(drawn)
    weight = own - stats.norm(2 * drawn).logpdf(X)
    np.testing.assert_allclose(gradient, (1 + weight) * (drawn - q))


def test_gradient_descent_takes_the_cost_and_moves_the_baselines():
    cost = prob.ELBO()(coins, offset=-10.0)
    model = Model(cost)
    algorithm = GradientDescent(cost, model.parameters, Scale(0.0))
    algorithm.add_updates(model.updates)
    algorithm.process_batch({})
    baseline = next(x for x in model.updates if x.name == "z/baseline")
    assert (baseline.get_value() > 9).all()
    value, objective = function([], [cost, *find(model, "objective")])()
    assert value == -objective


def test_latents_without_a_guide_get_one_on_their_support():
    def model():
        prob.sample("real", prob.Normal(2, 0.5))
        prob.sample("positive", prob.LogNormal(1, 0.3))
        prob.sample("bounded", prob.Uniform(2, 5))
        prob.sample("count", prob.Poisson(3))
        prob.sample("class", prob.Categorical([0.2, 0.3, 0.5]))
        with prob.plate("data", 4, 2) as index:
            prob.sample("coin", prob.Bernoulli(pt.as_tensor([0.1, 0.3, 0.6, 0.9])[index]))

    with pytest.warns(UserWarning, match="no guide for 'real', 'positive'") as caught:
        found = fit(model, prob.ELBO(samples=128), 400, rate=0.1).parameters
    assert len(caught) == 1
    wanted = {"real_guide_loc": 2, "real_guide_scale": 0.5, "positive_guide_loc": 1}
    wanted |= {"positive_guide_scale": 0.3, "bounded_guide_loc": 0, "count_guide_rate": 3}
    assert {name: found[name] for name in wanted} == pytest.approx(wanted, abs=0.06)
    np.testing.assert_allclose(
        special.softmax(found["class_guide_logits"]), [0.2, 0.3, 0.5], atol=0.02
    )
    np.testing.assert_allclose(
        special.expit(found["coin_guide_logits"]), [0.1, 0.3, 0.6, 0.9], atol=0.03
    )


def test_an_axis_that_belongs_to_no_plate_is_refused():
    def model():
        with prob.plate("data", 3):
            prob.sample("x", prob.Normal(prob.param("loc", np.eye(3)), 1), obs=np.eye(3))

    with pytest.raises(ValueError, match="'x': the axis -2 of its batch belongs to no plate"):
        prob.ELBO()(model)


SAMPLES = np.random.default_rng(2).normal(*POSTERIOR, 200)


def test_eubo_recovers_the_posterior():
    result = fit(normal_normal, prob.EUBO([{"mean": x} for x in SAMPLES], batch_size=50))
    assert result.parameters["loc"] == pytest.approx(SAMPLES.mean(), abs=0.01)
    assert result.parameters["scale"] == pytest.approx(SAMPLES.std(), abs=0.01)
    evidence = stats.multivariate_normal(np.zeros(20), np.eye(20) + 1).logpdf(DATA)
    assert np.mean(result.history[-200:]) == pytest.approx(evidence, abs=0.05)


@pytest.mark.parametrize(("batch_size", "calls"), [(1, 1000), (200, 2)])
def test_the_gradient_of_eubo_is_unbiased(batch_size, calls):
    def exact(u):
        log_p = stats.norm.logpdf(SAMPLES) + stats.norm(SAMPLES).logpdf(DATA[:, None]).sum(axis=0)
        return (log_p - stats.norm(u[0], np.exp(u[1])).logpdf(SAMPLES)).mean()

    assert_unbiased(prob.EUBO({"mean": SAMPLES}, batch_size)(normal_normal), exact, [0, 0], calls)


def test_eubo_takes_the_elements_of_a_subsampled_plate():
    draws = np.random.default_rng(3).random((400, 3)) < EXACT_COINS
    result = fit(lambda: coins(batch_size=2), prob.EUBO({"z": draws}, 200), 400, rate=0.2)
    np.testing.assert_allclose(special.expit(result.parameters["logits"]), draws.mean(0), atol=0.01)


@pytest.mark.parametrize(
    ("traces", "words"),
    [
        ([{"mean": 1.0}, {"other": 1.0}], "'mean': the trace 1 lacks this site"),
        ({"other": [1.0]}, "'mean': traces lacks this site"),
        ([{"mean": [1.0, 2.0]}], r"hold the shape \(2,\), and it needs \(\)"),
        ([], "needs that many traces"),
    ],
)
def test_traces_that_do_not_fit_are_refused(traces, words):
    with pytest.raises(ValueError, match=words):
        prob.optimize(normal_normal, estimator=prob.EUBO(traces))


def amortized(batch_size=None):
    shift = prob.sample(
        "shift", prob.Normal(0, 1), guide=prob.Normal(prob.param("outer", 3.0), 1e-6)
    )
    noise = prob.param("noise", 0.5, prob.positive)
    w, b, s = prob.param("w", 0.0), prob.param("b", 0.0), prob.param("s", 1.0, prob.positive)
    with prob.plate("data", len(DATA), batch_size) as index:
        guide = prob.Normal(w * pt.as_tensor(DATA)[index] + b, s)
        z = prob.sample("z", prob.Normal(shift, 1), guide=guide)
        prob.sample("x", prob.Normal(z, noise), obs=pt.as_tensor(DATA)[index])


@pytest.mark.parametrize("batch_size", [None, 10])
def test_dream_recovers_the_posterior_and_trains_only_inner_guides(batch_size):
    found = fit(
        lambda: amortized(batch_size), prob.Dream(samples=12), 700, rate=0.1, weight_decay=1e-4
    ).parameters
    wanted = {"w": 0.8, "b": 0.2 * 3, "s": 0.2**0.5}
    assert {name: found[name] for name in wanted} == pytest.approx(wanted, abs=0.03)
    assert (found["outer"], found["noise"]) == pytest.approx((3, 0.5), abs=1e-12)


def test_the_gradient_of_dream_is_unbiased():
    def exact(u):
        b, _, _, log_s, w = u
        square = (3 - 3 * w - b) ** 2 + (1 - w) ** 2 + (0.5 * w) ** 2
        return 20 * (square / 2 * np.exp(-2 * log_s) + log_s + np.log(2 * np.pi) / 2)

    assert_unbiased(prob.Dream(samples=50)(amortized), exact, [0, np.log(0.5), 3, 0, 0])


def test_dream_trains_a_brick_on_an_input():
    encoder = Linear(1, 1, weights_init=Constant(0), biases_init=Constant(0))
    encoder.initialize()

    def model(x):
        with prob.plate("data", x.shape[0]):
            guide = prob.Normal(encoder.apply(x), 0.7).to_event(1)
            z = prob.sample("z", prob.Normal(np.zeros(1), 1).to_event(1), guide=guide)
            prob.sample("x", prob.Normal(z, 1).to_event(1), obs=x)

    cost = prob.Dream()(model, pt.matrix("x"))
    algorithm = GradientDescent(cost, Model(cost).parameters, Scale(5e-5))
    for _ in range(150):
        algorithm.process_batch({"x": np.full((500, 1), 99.0)})
    assert encoder.W.get_value() == pytest.approx(0.5, abs=0.03)


def test_dream_refuses_by_name_what_it_cannot_draw():
    def nested():
        with prob.plate("a", 2), prob.plate("b", 2):
            prob.sample("deep", prob.Normal(0, 1), obs=np.zeros((2, 2)))

    for name, model in {
        "weight": lambda: prob.factor("weight", 0.0),
        "loose": lambda: prob.sample("loose", prob.Normal(0, 1), obs=0.0),
        "deep": nested,
    }.items():
        with pytest.raises(ValueError, match=f"At the site '{name}': Dream"):
            prob.optimize(model, estimator="Dream")


def test_dream_refuses_a_guide_that_sees_no_observation():
    def model():
        with prob.plate("data", 3):
            z = prob.sample(
                "z", prob.Normal(0, 1), guide=prob.Normal(prob.param("w", 0.0) * (X + 1), 1)
            )
            prob.sample("x", prob.Normal(z, 1), obs=X)

    with pytest.raises(ValueError, match="guide of 'z' is computed from no observation"):
        prob.Dream()(model)


@pytest.mark.parametrize("in_plate", [False, True])
def test_a_masked_latent_learns_from_the_sites_that_use_it(in_plate):
    def model():
        guide = prob.Bernoulli(logits=prob.param("logits", [0.4, -0.3]))
        with prob.plate("data", 2) if in_plate else contextlib.nullcontext():
            k = prob.sample("k", prob.Bernoulli(0.2), guide=guide, mask=[True, False])
            prob.factor("reward", 2 * k)

    def exact(logits):
        q = special.expit(logits)
        return stats.entropy([q[0], 1 - q[0]], [0.2, 0.8]) - 2 * q.sum()

    assert_unbiased(prob.ELBO(samples=500)(model), exact, [0.4, -0.3])


def test_padding_gives_no_gradient():
    def model():
        guide = prob.Bernoulli(logits=prob.param("logits", [0.4, -0.3]))
        with prob.plate("data", 2):
            k = prob.sample("k", prob.Bernoulli(0.2), guide=guide, mask=[True, False])
            prob.sample("x", prob.Normal(k, 1), obs=[1.0, np.nan], mask=[True, False])

    found = gradients(prob.ELBO()(model), 5)
    assert found[:, 1].any()
    assert not found[:, 2].any()


def test_a_mask_cannot_repeat_a_score_function():
    def model():
        guide = prob.Bernoulli(logits=prob.param("logit", 0.0))
        prob.sample("k", prob.Bernoulli(0.2), guide=guide, mask=[True, True])

    with pytest.raises(ValueError, match="mask of 'k' has more entries"):
        prob.ELBO()(model)


def test_the_weights_of_a_chain_make_a_linear_graph():
    def chain(length):
        logit, k = prob.param("logit", 0.3), 0
        for i in range(length):
            guide = prob.Bernoulli(logits=logit - k)
            k = prob.sample(f"k{i}", prob.Bernoulli(logits=2 * k), guide=guide)

    def exact(at):
        total = 0
        for ks in itertools.product([0, 1], repeat=3):
            before = np.array([0, *ks[:-1]])
            q, p = (stats.bernoulli.pmf(ks, special.expit(x)) for x in (at[0] - before, 2 * before))
            total += q.prod() * np.log(q / p).sum()
        return total

    sizes = [len(variables_of([prob.ELBO()(chain, length)])) for length in (4, 8, 12)]
    assert sizes[2] - sizes[1] == sizes[1] - sizes[0]
    assert_unbiased(prob.ELBO(samples=500)(chain, 3), exact, [0.3])


@pytest.mark.parametrize(
    ("likelihood", "dtype"), [(lambda z: prob.Normal(z, 1), "int64"), (prob.Poisson, "uint8")]
)
def test_dreams_are_not_cut_to_the_type_of_the_data(likelihood, dtype):
    def model(x):
        with prob.plate("data", 5):
            guide = prob.Normal(prob.param("weight", 0.9) * x, 1)
            prob.sample("x", likelihood(prob.sample("z", prob.Normal(300, 1), guide=guide)), obs=x)

    whole, plain = (
        gradients(prob.Dream()(model, np.arange(5, dtype=kind)), 2) for kind in (dtype, "float64")
    )
    np.testing.assert_allclose(whole, plain)


def test_dream_trains_a_guide_that_sees_the_data_through_another_latent():
    def model(x):
        with prob.plate("data", 3):
            near = prob.sample("near", prob.Normal(0, 1), guide=prob.Normal(x, 1))
            guide = prob.Normal(prob.param("w", 0.0) * near, 1)
            prob.sample("far", prob.Normal(2 * near, 1), guide=guide)
            prob.sample("x", prob.Normal(near, 1), obs=x)

    result = fit(lambda: model(pt.as_tensor(X)), prob.Dream(samples=20), 200, rate=0.2)
    assert result.parameters["w"] == pytest.approx(2, abs=0.05)


def test_dream_tells_equal_observations_apart_or_refuses():
    def model(x, y):
        with prob.plate("data", 3):
            z = prob.sample("z", prob.Normal(0, 1), guide=prob.Normal(prob.param("w", 1.0) * x, 1))
            prob.sample("x", prob.Delta(z), obs=x)
            prob.sample("y", prob.Delta(-z), obs=y)

    with pytest.raises(ValueError, match=r"\['x', 'y'\] observe the same data"):
        prob.Dream()(model, X, X)
    with pytest.raises(ValueError, match="variable that is given as obs="):
        prob.Dream()(model, np.zeros(3), np.ones(3))
    cost = prob.Dream()(model, pt.as_tensor(np.zeros(3)), pt.as_tensor(np.zeros(3)))
    assert gradients(cost, 1)[0] == pytest.approx([-3 * stats.norm.logpdf(0), 0])


def test_eubo_gives_values_the_type_of_a_draw():
    def model():
        logit = prob.param("logit", 0.0)
        coin = prob.sample("coin", prob.Bernoulli(0.5), guide=prob.Bernoulli(logits=logit))
        k = prob.sample("k", prob.Categorical([1, 1]), guide=prob.Categorical([1, 1]))
        prob.factor("gain", coin + coin + pt.as_tensor([10.0, 20.0])[k])

    cost = prob.EUBO([{"coin": True, "k": 1.0}])(model)
    assert gradients(cost, 1)[0] == pytest.approx([22, -0.5])
    with pytest.raises(ValueError, match="site 'k': its values are whole numbers"):
        prob.EUBO([{"coin": True, "k": 0.5}])(model)


def test_an_automatic_guide_follows_the_elements_of_a_symbolic_plate():
    def model_of(data):
        def model():
            with prob.plate("data", data.shape[0], batch_size=2) as index:
                z = prob.sample("z", prob.Normal(0, 1))
                prob.sample("x", prob.Normal(z, 1), obs=data[index])

        return model

    with pytest.warns(UserWarning, match="no guide"):
        cost = prob.ELBO()(model_of(pt.as_tensor(DATA)))
    assert {x.type.shape for x in Model(cost).parameters} == {(20,)}
    with pytest.raises(ValueError, match=r"site 'z'.*only the data tell.*guide="):
        prob.ELBO()(model_of(pt.vector("data")))


def test_a_guide_draws_each_entry_of_an_event():
    def model():
        guide = prob.Normal(prob.param("loc", [0.0]), 1).to_event(1)
        prob.sample("z", prob.Normal(np.zeros(3), 1).to_event(1), guide=guide)

    with pytest.raises(ValueError, match=r"site 'z'.*shape \(3,\).*only \(1,\)"):
        prob.ELBO()(model)
