"""Sites, plates and the trace, against SciPy and sums written out by hand."""

import itertools
import pickle
import subprocess
import sys

import networkx
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats

from brickutils import debug, find, function, grad, prob, scan
from brickutils.bricks import MLP, Initializable, Tanh, application
from brickutils.bricks.initialization import Constant, IsotropicGaussian

DATA = np.array([0.3, -1.2, 2.0, 0.7, 1.1, -0.4])
ENUMERATE = {"enumerate": "parallel"}


def run(*outputs):
    return function([], list(outputs))()


def hierarchy(batch_size=None, mask=None, data=DATA):
    scale = prob.param("scale", 2.0, constraint=prob.positive)
    mean = prob.sample("mean", prob.Normal(0, scale))
    coin = prob.sample("coin", prob.Bernoulli(0.25))
    with prob.plate("data", len(data), batch_size) as index:
        prob.sample("x", prob.Normal(mean + coin, 1), obs=pt.as_tensor(data)[index], mask=mask)
    prob.factor("bonus", -(mean**2))
    return index


class Latent(Initializable):
    def __init__(self, **kwargs):
        self.mlp = MLP([Tanh()], [3, 2])
        super().__init__(children=[self.mlp], **kwargs)

    @application(outputs=["output"])
    def apply(self, x):
        scale = prob.param("scale", 0.5, constraint=prob.positive)
        return 2 * prob.sample("z", prob.Normal(self.mlp.apply(x), scale).to_event(1))


@pytest.fixture
def brick():
    made = Latent(weights_init=IsotropicGaussian(), biases_init=Constant(0))
    made.initialize()
    return made


def test_sites_come_in_order_with_all_their_entries():
    trace = prob.trace(hierarchy, 3, mask=None)
    assert isinstance(trace, networkx.DiGraph)
    assert list(trace) == ["_INPUT", "scale", "mean", "coin", "x", "bonus", "_RETURN"]
    assert trace.nodes["_INPUT"]["args"] == (3,)
    assert trace.nodes["_INPUT"]["kwargs"] == {"mask": None}
    keys = "type name fn args kwargs value is_observed scale mask infer cond_indep_stack".split()  # noqa: SIM905
    assert all(set(keys) <= set(trace.nodes[name]) for name in ("scale", "mean", "x"))
    (frame,) = trace.nodes["x"]["cond_indep_stack"]
    assert (frame.name, frame.dim, frame.size, frame.full_size) == ("data", -1, 3, 6)
    assert trace.nodes["_RETURN"]["value"] is frame.index
    assert trace.nodes["x"]["scale"] == 2
    assert trace.param_nodes == ["scale"]
    assert trace.observation_nodes == ["x", "bonus"]
    assert trace.stochastic_nodes == ["mean", "coin"]
    assert trace.reparameterized_nodes == ["mean"]
    assert trace.nonreparam_stochastic_nodes == ["coin"]
    assert [site["name"] for _, site in trace.iter_stochastic_nodes()] == ["mean", "coin"]


def test_edges_are_the_direct_dependences():
    assert not prob.trace(hierarchy).edges
    dense = prob.trace(hierarchy, graph_type="dense")
    assert set(dense.edges) == {("scale", "mean"), ("mean", "x"), ("coin", "x"), ("mean", "bonus")}
    with pytest.raises(ValueError, match="'flat' or 'dense'; got 'sparse'"):
        prob.trace(hierarchy, graph_type="sparse")


def test_taking_a_shape_is_no_dependence():
    def model(x):
        a = prob.sample("a", prob.Normal(x, 1))
        prob.sample("b", prob.Normal(pt.zeros(a.shape), 1))
        prob.sample("c", prob.Normal(pt.zeros_like(a), 1))

    assert not prob.trace(model, pt.vector("x"), graph_type="dense").edges


def test_a_copy_is_shallow_and_keeps_its_type():
    trace = prob.trace(hierarchy, graph_type="dense")
    twin = trace.copy()
    assert (type(twin), twin.graph_type, twin.edges) == (prob.Trace, "dense", trace.edges)
    assert twin.nodes["x"]["value"] is trace.nodes["x"]["value"]
    twin.remove_node("x")
    assert "x" in trace


def test_names_must_not_clash():
    trace = prob.Trace()
    trace.add_node("a", type="sample")
    trace.add_node("p", type="param")
    trace.add_node("p", type="param")
    for name, kind in [("a", "sample"), ("a", "param"), ("p", "sample")]:
        with pytest.raises(RuntimeError, match=repr(name)):
            trace.add_node(name, type=kind)
    with pytest.raises(RuntimeError, match="two sample sites named 'a'"):
        prob.trace(lambda: [prob.sample("a", prob.Normal(0, 1)) for _ in range(2)])
    with pytest.raises(RuntimeError, match="'a' is a sample site"):
        prob.trace(lambda: [prob.sample("a", prob.Normal(0, 1)), prob.param("a", 1.0)])


def test_a_repeated_param_is_the_same():
    first, second = prob.trace(lambda: (prob.param("p", 1), prob.param("p"))).nodes["_RETURN"][
        "value"
    ]
    assert first is second


def test_log_probabilities_have_scale_and_mask():
    mask = np.array([1, 0, 1], bool)
    trace = prob.trace(hierarchy, 3, mask)
    total, x = trace.log_prob_sum(), trace.nodes["x"]
    observed = trace.log_prob_sum(lambda name, site: name == "x")
    values = [trace.nodes[name]["value"] for name in ("mean", "coin", "_RETURN")]
    mean, coin, index, *found = run(*values, total, observed, x["unscaled_log_prob"], x["log_prob"])
    each = stats.norm(mean + coin).logpdf(DATA[index])
    rest = stats.norm(0, 2).logpdf(mean) + stats.bernoulli(0.25).logpmf(coin) - mean**2
    wanted = [rest + 2 * each[mask].sum(), 2 * each[mask].sum(), each, 2 * each * mask]
    assert len(set(index)) == 3
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_allclose(a, b)
    memo = x["log_prob_sum"]
    trace.compute_log_prob()
    assert x["log_prob_sum"] is memo


def test_a_filter_leaves_other_sites_alone():
    trace = prob.trace(hierarchy)
    trace.compute_log_prob(lambda name, site: site["is_observed"])
    assert [name for name in trace if "log_prob" in trace.nodes[name]] == ["x", "bonus"]
    assert run(trace.log_prob_sum(lambda name, site: False)) == [0]


def test_score_parts():
    def model():
        with prob.plate("data", 8, 2):
            prob.sample("smooth", prob.Normal(0, 1))
            prob.sample("coin", prob.Bernoulli(0.5))

    trace = prob.trace(model)
    trace.compute_score_parts()
    log_prob, score, entropy = run(*trace.nodes["smooth"]["score_parts"])
    assert score == 0
    np.testing.assert_array_equal(log_prob, entropy)
    log_prob, score, entropy = run(*trace.nodes["coin"]["score_parts"])
    np.testing.assert_allclose([log_prob / 4, score], np.full((2, 2), np.log(0.5)))
    assert entropy == 0


def test_a_masked_nan_reaches_neither_the_value_nor_the_gradient():
    data = np.where(DATA > 0, DATA, np.nan)
    trace = prob.trace(hierarchy, None, DATA > 0, data)
    total = trace.log_prob_sum()
    assert np.isfinite(run(total, grad(total, trace.nodes["mean"]["value"]))).all()


@pytest.mark.parametrize(("weight", "word"), [(np.nan, "NaN"), (np.inf, r"\+inf")])
def test_an_impossible_log_probability_is_reported_by_site(weight, word):
    trace = prob.trace(lambda: prob.factor("broken", weight))
    for compute in (lambda: run(trace.log_prob_sum()), trace.evaluate):
        with pytest.warns(UserWarning, match=f"site 'broken' is {word}"):
            compute()
    assert run(prob.trace(lambda: prob.factor("never", -np.inf)).log_prob_sum()) == [-np.inf]


def test_the_table_of_shapes():
    def model(x):
        prob.param("w", np.zeros((3, 2)))
        with prob.plate("rows", 4), prob.plate("columns", 5):
            prob.sample("z", prob.Normal(np.zeros(3), 1).to_event(1))
        prob.sample("x", prob.Normal(x, 1), obs=x)

    trace = prob.trace(model, pt.vector("x"))
    assert trace.format_shapes().splitlines() == [
        "site  kind      batch   event  value      plates",
        "w     param                    (3, 2)",
        "z     latent    (5, 4)  (3,)   (5, 4, 3)  rows (-1), columns (-2)",
        "x     observed  (?,)    ()     (?,)",
    ]
    assert len(trace.format_shapes(last_site="z").splitlines()) == 3


def in_plate(fn, obs=None, mask=None):
    prob.sample("first", prob.Normal(0, 1))
    with prob.plate("data", 6, 4):
        prob.sample("bad", fn, obs=obs, mask=mask)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((prob.Normal(np.zeros(3), 1),), "3 entries on the axis -1"),
        ((prob.Normal(0, 1), DATA), "Index it with what the plate gives"),
        ((prob.Normal(0, 1), None, np.ones(3)), ""),
        ((prob.Normal(np.zeros(3), 1).to_event(1), np.zeros((4, 2))), ""),
    ],
    ids=["distribution", "observation", "mask", "event"],
)
def test_a_shape_error_names_the_site_and_shows_the_table(arguments, reason):
    with pytest.raises(ValueError, match=f"(?s)At the site 'bad'.*{reason}.*first +latent.*\nbad"):
        prob.trace(in_plate, *arguments).log_prob_sum()


def test_so_does_one_that_shows_only_with_data(backend):
    x = pt.vector("x")
    trace = prob.trace(in_plate, prob.Normal(0, 1), x)
    message = r"(?s)At the site 'bad'.*x.shape\[0\].*bad +observed +\(4,\) +\(\) +\(3,\)"
    with pytest.raises(ValueError, match=message):
        function([x], trace.log_prob_sum())(np.zeros(3))
    with pytest.raises(ValueError, match=message):
        trace.evaluate({"x": np.zeros(3)})


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: prob.sample("a", 3.0), TypeError, "'a' takes a distribution"),
        (lambda: prob.sample(prob.Normal(0, 1), "a"), TypeError, "name comes first"),
        (lambda: prob.sample("a", prob.Normal(0, 1), obs="x"), TypeError, "site 'a'"),
        (lambda: in_plate(prob.Normal(0, 1), np.ma.masked_less(DATA, 0)), TypeError, "mask=~"),
        (lambda: prob.sample("a", prob.Normal(0, 1), infer=ENUMERATE), ValueError, "Categorical"),
        (
            lambda: prob.sample("a", prob.Bernoulli(0.5), infer={"enumerate": 1}),
            ValueError,
            "paral",
        ),
        (lambda: prob.param("p", -1.0, prob.positive), ValueError, "'p' must be finite and lie"),
        (lambda: prob.param("p", 1.0, "positive"), TypeError, "'p' needs a continuous"),
        (lambda: prob.param("p", pt.scalar()), TypeError, "'p' needs a number"),
        (lambda: prob.param("p"), ValueError, "initial value"),
        (lambda: prob.plate("data", 0), ValueError, "size of the plate 'data'"),
        (lambda: prob.plate("data", 5, 2.5), ValueError, "batch_size of the plate 'data'"),
        (lambda: prob.plate("data", 5, dim=0), ValueError, "from the right"),
    ],
)
def test_bad_arguments_are_refused_by_name(call, error, words):
    with pytest.raises(error, match=words):
        prob.trace(call)


def test_a_plate_that_is_entered_again_has_the_same_elements():
    def model(size):
        with prob.plate("data", 10, 3) as first:
            pass
        with prob.plate("data", size, 3) as second:
            return first, second

    first, second = prob.trace(model, 10).nodes["_RETURN"]["value"]
    assert first is second
    with pytest.raises(ValueError, match="had the size 10"):
        prob.trace(model, 11)


def test_sites_in_a_brick_have_its_path(brick):
    def model(x):
        return brick.apply(x), brick.apply(x)

    trace = prob.trace(model, pt.matrix("x"))
    assert list(trace)[1:-1] == ["/latent/scale", "/latent/z", "/latent/z[1]"]
    assert find(trace.outputs, "/latent/z[0]") == [trace.nodes["/latent/z"]["value"]]
    assert debug.summary(trace).count == 3 * 2 + 2 + 1


def test_one_evaluation_is_one_draw(brick):
    trace, batch = prob.trace(brick.apply, pt.matrix("x")), {"x": np.ones((4, 3))}
    first, second = trace.evaluate(batch), trace.evaluate(batch)
    np.testing.assert_allclose(first["/latent/output"], 2 * first["/latent/z"])
    np.testing.assert_array_equal(first["/latent/output"], first["_RETURN"])
    wanted = stats.norm(first["/latent/mlp/output"], 0.5).logpdf(first["/latent/z"]).sum(axis=1)
    np.testing.assert_allclose(first.log_probs["/latent/z"], wanted)
    assert first["/latent/scale"] == pytest.approx(0.5)
    assert (first["/latent/z"] != second["/latent/z"]).all()


def test_a_trace_can_follow_guides_with_given_parameters():
    def model():
        loc = prob.param("loc", 1.0, prob.positive)
        prob.sample("z", prob.Normal(0, 1e-9), guide=prob.Normal(loc, 1e-9))

    assert prob.trace(model).evaluate()["z"] == pytest.approx(0, abs=1e-6)
    drawn = prob.trace(model, guided=True, parameters={"loc": 7.0}).evaluate()
    assert drawn["z"] == pytest.approx(7)


def test_a_seed_repeats_a_draw():
    draws = [prob.trace(hierarchy, seed=seed).evaluate()["mean"] for seed in (1, 1, 2, None, None)]
    assert len({float(x) for x in draws}) == 4


def test_a_site_in_a_loop_has_all_its_steps():
    def walk():
        def step(position):
            return prob.sample("position", prob.Normal(position, 2))

        path, _ = scan(step, outputs_info=pt.zeros(3), n_steps=5)
        prob.sample("end", prob.Normal(path[-1], 1), obs=np.ones(3))

    trace = prob.trace(walk, graph_type="dense")
    drawn = trace.evaluate()
    moves = np.diff(drawn["position"], axis=0, prepend=0)
    assert moves.shape == (5, 3)
    np.testing.assert_allclose(drawn.log_probs["position"], stats.norm(0, 2).logpdf(moves).sum(0))
    assert list(trace.edges) == [("position", "end")]


WEIGHTS, MEANS = np.array([[0.2, 0.5, 0.3], [0.6, 0.1, 0.3]]), np.array([-1.0, 0.5, 2.0])


def mixture(mask=None):
    mood = prob.sample("mood", prob.Categorical([0.3, 0.7]), infer=ENUMERATE)
    with prob.plate("data", len(DATA)):
        k = prob.sample(
            "k", prob.Categorical(pt.as_tensor(WEIGHTS)[mood]), infer=ENUMERATE, mask=mask
        )
        prob.sample("x", prob.Normal(pt.as_tensor(MEANS)[k], 1), obs=DATA, mask=mask)


@pytest.mark.parametrize("mask", [None, DATA > 0], ids=["whole", "masked"])
def test_enumeration_sums_out_exactly_inside_a_plate(mask):
    data = DATA if mask is None else DATA[mask]
    by_mood = (WEIGHTS @ stats.norm(MEANS[:, None]).pdf(data)).prod(axis=1)
    (total,) = run(prob.trace(mixture, mask).log_prob_sum())
    assert total == pytest.approx(np.log(by_mood @ [0.3, 0.7]))


def test_a_chain_is_summed_out_as_over_all_its_paths():
    moves = np.array([[0.9, 0.1], [0.3, 0.7]])

    def chain():
        state = 0
        for t, x in enumerate(DATA):
            state = prob.sample(
                f"s{t}", prob.Categorical(pt.as_tensor(moves)[state]), infer=ENUMERATE
            )
            prob.sample(f"x{t}", prob.Normal(state, 1), obs=x)

    paths = np.array(list(itertools.product([0, 1], repeat=len(DATA))))
    before = np.pad(paths[:, :-1], [(0, 0), (1, 0)])
    each = (np.log(moves[before, paths]) + stats.norm(paths).logpdf(DATA)).sum(axis=1)
    assert run(prob.trace(chain).log_prob_sum())[0] == pytest.approx(special.logsumexp(each))


def test_packed_tensors_contract_by_einsum():
    trace = prob.trace(mixture)
    trace.compute_score_parts()
    trace.pack_tensors()
    assert trace.plate_to_symbol == {"data": "a"}
    assert trace.symbol_to_dim == {"b": -2, "a": -1, "d": -3}
    packed = [trace.nodes[name]["packed"]["log_prob"] for name in ("mood", "k", "x")]
    assert [x.tag.dims for x in packed] == ["b", "dba", "da"]
    assert trace.nodes["k"]["packed"]["score_parts"].score_function.tag.dims == "dba"
    mood, k, x, total = run(*packed, trace.log_prob_sum())
    by_mood = np.einsum("dba,da->ba", np.exp(k), np.exp(x)).prod(axis=1)
    assert total == pytest.approx(np.log(by_mood @ np.exp(mood)))
    trace.symbolize_dims({"data": "b"})
    assert trace.symbol_to_dim == {"d": -2, "b": -1, "f": -3}
    assert trace.evaluate()["k"].shape == DATA.shape


def test_sums_that_cannot_be_exact_are_refused():
    def escapes():
        with prob.plate("data", 3):
            k = prob.sample("k", prob.Bernoulli(0.5), infer=ENUMERATE)
        prob.factor("outside", k)

    def subsampled():
        k = prob.sample("k", prob.Bernoulli(0.5), infer=ENUMERATE)
        with prob.plate("data", 6, 2) as index:
            prob.sample("x", prob.Normal(k, 1), obs=pt.as_tensor(DATA)[index])

    with pytest.raises(ValueError, match="'outside': it depends on the enumerated site 'k'"):
        prob.trace(escapes).log_prob_sum()
    with pytest.raises(ValueError, match="'k' out over a batch of the plate 'data'"):
        prob.trace(subsampled).log_prob_sum()


def test_the_diagram_keeps_names_as_text(tmp_path):
    def model():
        top = prob.sample('a "b" <c>\\N', prob.Normal(prob.param("loc", 0.0), 1))
        with prob.plate("rows", 2), prob.plate("columns & more", 3):
            prob.sample("x", prob.Normal(top, 1), obs=np.zeros((3, 2)))

    text = prob.trace(model).draw(tmp_path / "model.dot").read_text()
    assert r'label="a \"b\" <c>\\N\nNormal"' in text
    assert (
        text.index("rows (2)") < text.index("columns &amp; more (3)") < text.index(r'"x\nNormal"')
    )
    assert text.count("->") == 2


def test_a_trace_pickles():
    trace = pickle.loads(pickle.dumps(prob.trace(hierarchy, 3, seed=1)))
    assert trace.evaluate()["mean"] == prob.trace(hierarchy, 3, seed=1).evaluate()["mean"]


def test_indexing_an_array_by_a_plate_says_what_to_write():
    def model():
        with prob.plate("data", 6, 2) as index:
            return DATA[index]

    with pytest.raises(IndexError, match="as_tensor_variable"):
        prob.trace(model)


def test_a_subgraph_keeps_the_order():
    trace = prob.trace(lambda: [prob.sample(f"z{i}", prob.Normal(0, 1)) for i in range(20)])
    names = [f"z{i}" for i in range(0, 20, 3)]
    assert trace.subgraph(names[::-1]).stochastic_nodes == names


def test_parts_of_an_enumerated_trace_are_drawn():
    def model():
        k = prob.sample("k", prob.Bernoulli(1.0), infer=ENUMERATE)
        prob.sample("x", prob.Normal(k, 1), obs=0.5)

    trace = prob.trace(model)
    assert dict(trace.subgraph(["k"]).evaluate()) == {"k": 1}
    trace.remove_node("x")
    assert dict(trace.copy().evaluate()) == {"k": 1}


def test_an_edge_may_come_before_its_sites(tmp_path):
    trace = prob.Trace("dense")
    trace.add_edge("a", "b")
    trace.add_node("a", type="sample", fn=prob.Normal(0, 1), value=1.0)
    assert run(trace.log_prob_sum()) == pytest.approx([stats.norm.logpdf(1)])
    assert "Normal" in trace.draw(tmp_path / "trace.dot").read_text()


def test_a_plate_that_is_entered_again_keeps_its_axis():
    def model():
        columns, rows = prob.plate("columns", 3), prob.plate("rows", 2)
        with columns, rows:
            prob.sample("a", prob.Normal(0, 1))
        with rows:
            b = prob.sample("b", prob.Normal(0, 1))
        with rows, columns:
            prob.sample("c", prob.Normal(b, 1))

    drawn = prob.trace(model).evaluate()
    assert [drawn[name].shape for name in "abc"] == [(2, 3), (2, 1), (2, 3)]


@pytest.mark.skipif("'theano' in sys.modules", reason="There, a variable is true.")
def test_habits_from_eager_code_get_the_way_out():
    def branching():
        if prob.sample("k", prob.Bernoulli(0.5)):
            prob.factor("bonus", 1)

    def step():
        return prob.sample("z", prob.Normal(0, 1))

    with pytest.raises(TypeError, match=r"tensor\.switch"):
        prob.trace(branching)
    with pytest.raises(TypeError, match=r"plate 'data'.*with prob\.plate"):
        list(prob.plate("data", 3))
    with pytest.raises(ValueError, match=r"site 'z'.*brickutils\.scan"):
        prob.trace(lambda: pytensor.scan(step, n_steps=2, return_updates=False))


def test_a_plate_from_inside_a_loop_can_be_entered_outside():
    def observe(name, row):
        with prob.plate("batch", row.shape[0]):
            return prob.sample(name, prob.Normal(0, 1), obs=row)

    def model(x):
        scan(lambda row: observe("steps", row), x)
        observe("first", x[0])

    x, data = pt.matrix("x"), DATA.reshape(2, 3)
    total = function([x], prob.trace(model, x).log_prob_sum())(data)
    assert total == pytest.approx(stats.norm.logpdf([*data, data[0]]).sum())


def test_a_whole_plate_cannot_come_again_as_a_batch():
    def model(x):
        with prob.plate("data", x.shape[0]):
            pass
        with prob.plate("data", 100, batch_size=x.shape[0]):
            pass

    with pytest.raises(ValueError, match="plate 'data' had the size"):
        prob.trace(model, pt.vector("x"))


def test_a_scored_trace_pickles_and_evaluates_by_pytensor_alone():
    trace = prob.trace(lambda: prob.factor("weight", 2.0))
    trace.compute_log_prob()
    assert pickle.loads(pickle.dumps(trace)).log_prob_sum().eval() == 2


def test_without_its_libraries_the_extra_is_named():
    code = "import sys; sys.modules['pytensor_distributions'] = None; import brickutils.prob"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[prob]"' in result.stderr


def test_the_diagram_names_a_family_and_not_what_it_is_built_on(tmp_path):
    trace = prob.trace(lambda: prob.sample("rates", prob.LogNormal(np.zeros(2), 1).to_event(1)))
    assert r'"rates\nLogNormal"' in trace.draw(tmp_path / "model.dot").read_text()


def test_a_param_gives_the_variable_that_is_trained():
    trace = prob.trace(lambda: (prob.param("free", 2.0), prob.param("scale", 2.0, prob.positive)))
    for each in (trace, pickle.loads(pickle.dumps(trace))):
        free, scale = (each.nodes[name]["value"] for name in ("free", "scale"))
        assert free.unconstrained() is free
        assert scale.unconstrained().get_value() == pytest.approx(np.log(2))
        scale.unconstrained().set_value(np.array(0.0))
        assert run(scale) == [1]


def test_the_graph_type_can_be_set():
    trace = prob.trace(hierarchy)
    trace.graph_type = "dense"
    assert trace.copy().graph_type == "dense"
    assert list(trace.edges) == list(prob.trace(hierarchy, graph_type="dense").edges)
    trace.graph_type = "flat"
    assert not trace.edges
    assert trace.nodes["x"]["cond_indep_stack"][0].vectorized


def test_score_parts_are_scaled_and_masked_but_for_the_score_function():
    values = pt.as_tensor([1.0, np.nan])
    parts = prob.ScoreParts(values, values, 3).scale_and_mask(0.5, [True, False])
    np.testing.assert_array_equal(run(*parts), [[0.5, 0], [1, np.nan], [1.5, 0]])
