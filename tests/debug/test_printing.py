import io
import pickle

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph.fg import FunctionGraph

from brickutils import ComputationGraph, Model, debug, function, grad, scan
from brickutils.bricks import MLP, Linear, Tanh
from brickutils.debug import Print, debugprint, min_informative_str, pp, pprint


def text_of(obj, **options):
    return debugprint(obj, file="str", **options)


def test_annotated_variables_show_path_and_roles_and_keep_their_names():
    mlp = MLP([Tanh(), Tanh()], [3, 4, 2])
    output = mlp.apply(pt.matrix("x"))
    text = text_of(output)
    assert text.startswith("Identity [id A] '/mlp/output (OUTPUT)'\n")
    assert "/mlp/linear_0/W (WEIGHT) [id" in text
    assert "/mlp/linear_1/b (BIAS) [id" in text
    assert text.index("/mlp/tanh/output[1] (") < text.index("/mlp/tanh/output[0] (")
    assert (output.name, mlp.children[0].W.name) == ("mlp_apply_output", "W")


def test_a_name_of_the_users_stays_beside_the_path():
    output = Tanh().apply(pt.vector("x"))
    output.name = "hidden"
    assert text_of(output, depth=1) == "Identity [id A] 'hidden: /tanh/output (OUTPUT)'\n"


def test_every_kind_of_graph_prints_alike():
    x = pt.matrix("x")
    output = Linear(3, 2).apply(x)
    kinds = [[output], ComputationGraph(output), Model(output), output.owner]
    kinds.append(FunctionGraph(outputs=[output], clone=False))
    assert {text_of(kind) for kind in kinds} == {text_of(output)}
    assert "/linear/W (WEIGHT)" in text_of(function([x], output))


def test_the_options_of_debugprint(capsys):
    x = pt.vector("x")
    output = pt.exp(Tanh().apply(x))
    assert text_of(output, depth=1, ids="int") == "Exp [id 0]\n"
    assert text_of(x, print_type=True, ids="") == "x <Vector(float64, shape=(?,))>\n"
    assert text_of(output, stop_on_name=True).endswith("/tanh/output (OUTPUT)'\n    └─ ···\n")
    file = io.StringIO()
    assert debugprint(output, file=file) is file
    assert debugprint(output) is None
    assert capsys.readouterr().out == file.getvalue() == text_of(output)
    with pytest.raises(ValueError, match=r"ids is one of 'CHAR'.*'char'"):
        text_of(x, ids="char")
    with pytest.raises(TypeError, match=r"open file.*'out.txt'"):
        debugprint(x, file="out.txt")


def test_the_step_of_a_loop_shows_its_paths():
    states, _ = scan(Linear(3, 3, name="cell").apply, pt.tensor3("x"))
    step = text_of(states).split("The step of loop 1")[1]
    assert "'/cell/output (OUTPUT)'" in step
    assert "─ x[t] [id" in step


def test_a_deep_graph_prints():
    y = pt.scalar("x")
    for _ in range(1500):
        y = pt.exp(y)
    assert len(text_of(y).splitlines()) == len(min_informative_str(y).splitlines()) == 1501
    assert pp(y) == "Exp(" * 1500 + "x" + ")" * 1500


def test_min_informative_str_stops_at_paths_and_tags_repeats():
    hidden = Tanh().apply(pt.vector("x"))
    lines = ["  A. Add", "   B. Exp", "    C. /tanh/output", "   <C>"]
    assert min_informative_str(pt.exp(hidden) + hidden, 2).splitlines() == lines
    assert min_informative_str(np.ones(3)) == "A. <ndarray>"


def test_pprint_writes_formulas_with_paths():
    output = Linear(3, 2, use_bias=False).apply(pt.matrix("x"))
    assert pp(Model(output)) == r"(x \dot /linear/W)"
    a, b = pt.scalars("a", "b")
    assert pprint([a * b, -a]) == "(a * b)\n(-a)"


@pytest.mark.parametrize(
    ("printer", "expected"),
    [
        (debug.OperatorPrinter("+!", 0), "(a +! b)"),
        (debug.PatternPrinter("%(1)s after %(0)s"), "b after a"),
        (debug.FunctionPrinter(["plus"]), "plus(a, b)"),
        (debug.MemberPrinter("plus"), "a.plus"),
        (debug.IgnorePrinter(), "a"),
        (debug.LeafPrinter(), "total"),
        (debug.DefaultPrinter(), "Add(a, b)"),
    ],
)
def test_a_printer_can_be_assigned(printer, expected):
    total = pt.scalar("a") + pt.scalar("b")
    total.name = "total"
    assert pprint.clone_assign(pt.add, printer)(total) == expected
    assert pprint(total) == pytensor.printing.pprint(total) == "(a + b)"


def test_a_printer_of_the_users_gets_a_state_to_clone():
    class Depth:
        def process(self, output, state):
            below = state.clone(depth=getattr(state, "depth", 0) + 1)
            inner = [state.pprinter.process(x, below) for x in getattr(output.owner, "inputs", ())]
            return "".join([str(below.depth), *inner])

    printer = debug.PPrinter()
    printer.assign(lambda state, variable: True, Depth())
    assert printer(pt.exp(pt.scalar()) + pt.scalar()) == "1232"


def test_print_prints_at_each_call_and_passes_gradients(backend, capsys):
    x = pt.vector("x")
    cost = (Print("seen", ["shape", "sum"])(x) ** 2).sum()
    compute = function([x], [cost, grad(cost, x)])
    assert capsys.readouterr().out == ""
    for _ in range(2):
        value, gradient = compute([1.0, 2.0])
        assert (value, gradient.tolist()) == (5, [2, 4])
        assert capsys.readouterr().out == "seen shape = (2,)\nseen sum = 3.0\n"


def test_print_calls_a_function_at_each_step_of_a_loop(backend):
    seen, x = [], pt.vector("x")
    hook = Print("item", global_fn=lambda op, value: seen.append((op.message, float(value))))
    totals, _ = scan(lambda item, total: total + hook(item + total), x, pt.zeros(()))
    assert function([x], totals)([1.0, 2.0]).tolist() == [1, 4]
    assert seen == [("item", 1), ("item", 3)]


def test_print_survives_pickling(capsys):
    x = pt.scalar("x")
    x, shown = pickle.loads(pickle.dumps([x, Print("x")(x)]))
    assert function([x], shown)(3) == 3
    assert capsys.readouterr().out == "x __str__ = 3.0\n"
