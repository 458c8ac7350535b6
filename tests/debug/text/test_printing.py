import io
import itertools
import pickle
import re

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
    assert text.index("/mlp/tanh@1/output (") < text.index("/mlp/tanh@0/output (")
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


def test_a_function_shows_its_order_of_execution_and_then_what_was_written(backend):
    x = pt.matrix("x")
    compiled = function([x], [pt.sort(x), Linear(3, 2).apply(x).sum()])
    running, written = text_of(compiled).split("\nAs written:\n")
    numbered = re.findall(r"^[ │├└─]*(.*) \[id \w+\].* (\d+)$", running, re.MULTILINE)
    order = [str(node.op) for node in compiled.maker.fgraph.toposort()]
    assert {int(number): op for op, number in numbered} == dict(enumerate(order))
    assert "/linear/W (WEIGHT)" in running
    assert written == text_of(compiled.source_outputs)


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "é\\u2502"), ("ascii", r"\xe9\u2502")])
def test_a_stream_without_box_drawing_gets_a_plain_tree(encoding, name, monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, newline="")
    monkeypatch.setattr("sys.stdout", stream)
    debugprint(pt.exp(pt.scalar("é│")) + pt.scalar("y"), ids="")
    debugprint(function([], scan(pt.exp, pt.ones(2))[0]), file=stream)
    stream.seek(0)
    assert stream.read().startswith(f"Add\n |- Exp\n |  `- {name}\n `- y\n")


def test_min_informative_str_takes_plain_objects():
    assert list(map(min_informative_str, (3, None, [], [1, 2], Tanh(name="squash")))) == [
        *("A. 3", "A. None", "A. []", "A. [1, 2]", "A. squash")
    ]


def test_a_function_printer_takes_a_name_for_each_output():
    x = pt.matrix("x")
    assert pp.clone_assign(pt.tanh, debug.FunctionPrinter("squash"))(pt.tanh(x)) == "squash(x)"
    parts = pt.unique(x, return_counts=True)
    op = parts[0].owner.op
    printer = pp.clone_assign(op, debug.FunctionPrinter("values", "counts"))
    assert printer(parts) == "values(x)\ncounts(x)"
    with pytest.raises(ValueError, match="one for each output"):
        pp.clone_assign(op, debug.FunctionPrinter("values"))(parts)


def test_the_printer_that_was_assigned_last_wins():
    total = pt.scalar("a") + pt.scalar("b")
    conditions = [pt.add, type(pt.add), lambda state, x: x is total]
    for order in itertools.permutations(conditions):
        printer = pp
        for name, condition in zip("fgh", order, strict=True):
            printer = printer.clone_assign(condition, debug.FunctionPrinter(name))
            assert printer(total) == f"{name}(a, b)"
    with pytest.raises(ValueError, match="No printer"):
        debug.PPrinter()(total)


def test_a_named_intermediate_is_printed_by_its_name():
    x, w = pt.scalar("x"), pytensor.shared(1.0, "w")
    hidden = x * w
    hidden.name = "h"
    y = hidden + hidden
    y.name = "y"
    assert pp(y) == "((x * w) + (x * w))"
    assert pp(y, {"target": y}) == pp(y, debug.PrinterState(target=y)) == "(h + h)"
    assert pp([x], [y], {w: w - hidden}) == "h = (x * w)\nw <- (w - h)\nreturn (h + h)"
    assert pp([hidden], y, None, True) == "inputs: h\nreturn (h + h)"
    assert pp([x], [y, x, -y], [(w, y)]).splitlines() == [
        *("h = (x * w)", "y = (h + h)", "w <- y", "out[0] = y", "out[1] = x", "out[2] = (-y)")
    ]


def test_so_is_one_that_is_transposed_or_broadcast():
    x = pt.matrix("x")
    hidden = pt.exp(x).copy("h")
    y = hidden.T * pt.sum(x).copy("total")
    assert pp(y, {"target": y}) == "(h.T * total)"
    assert pp([x], [y], {}).endswith("\nreturn (h.T * total)")


def test_the_lines_of_a_graph_tell_equal_names_apart():
    x, tanh = pt.scalar("x"), Tanh()
    hidden = tanh.apply(x)
    hidden.name = "hidden"
    assert pp([x], [-tanh.apply(hidden)], {}).splitlines() == [
        "/tanh@0/input_ = x",
        "hidden = Tanh(/tanh@0/input_)",
        "/tanh@1/input_ = hidden",
        "/tanh@1/output = Tanh(/tanh@1/input_)",
        "return (-/tanh@1/output)",
    ]
