import numpy as np
import pytest

from brickutils import algorithms as a
from tests.training.problems import Regression


@pytest.mark.parametrize(
    "first",
    [
        lambda mlp: "/mlp/linear_0",
        lambda mlp: ["/**/linear_0/W", "/mlp/linear_0.b"],
        lambda mlp: mlp.children[0],
        lambda mlp: [mlp.children[0].W, "/*/*_0/b"],
    ],
)
def test_parameters_are_chosen_by_pattern_brick_or_variable(first):
    problem = Regression()
    rules = [a.Restrict(a.Scale(0.0), first(problem.mlp)), a.Scale(0.1)]
    before = problem.model.get_parameter_values()
    algorithm = a.GradientDescent(problem.cost, problem.model.parameters, a.CompositeRule(rules))
    algorithm.process_batch(problem.data)
    same = [k for k, x in problem.model.get_parameter_values().items() if np.all(x == before[k])]
    assert sorted(same) == ["/mlp/linear_0.W", "/mlp/linear_0.b"]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (a.Restrict(a.Adam(), "/**/W"), "leaves .*/mlp/linear_0/b.* to no rule"),
        (a.Restrict(a.VariableClipping(1), "/**/W"), "to no rule"),
        (a.CompositeRule([a.StepClipping(1), a.Restrict(a.Adam(), "/**/W")]), "to no rule"),
        (a.Restrict(a.Restrict(a.Adam(), "/**/W"), "/mlp"), "to no rule"),
        (a.Restrict(a.Adam(), "/mpl/**"), "matches no parameter.*/mlp/"),
    ],
)
def test_no_parameter_is_left_to_its_bare_gradient(rule, message):
    with pytest.raises(ValueError, match=message):
        Regression(rule)
