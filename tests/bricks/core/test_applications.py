import pickle
import subprocess
import sys

import cloudpickle
import pytensor.tensor as pt
import pytest

from brickutils import find, function, rebind, the
from brickutils.bricks import Brick, Softmax, Tanh, application
from brickutils.bricks._cost import CostMatrix
from brickutils.graph._annotations import get_application_call
from brickutils.graph.roles import INPUT, OUTPUT

x = pt.scalar("x")


class Pair(Brick):
    @application(inputs=["a", "b"], outputs=["total", "difference"])
    def apply(self, a, application_call, b=1):
        application_call.add_auxiliary_variable(a * b, name="product")
        return a + b, a - b

    @application
    def spread(self, application, *args):
        return [*args, application]

    @application
    def forward(self, *args):
        return self.apply(*args)

    @forward.delegate
    def forward_delegate(self):
        return self.apply

    @forward.property("label")
    def forward_label(self):
        return self.name.upper()

    @application(outputs=["only"])
    def surplus(self, a):
        return a, a

    @application
    def stranger(self, a):
        return Tanh().apply(a)


def test_inputs_and_outputs_are_annotated_copies():
    brick = Pair()
    total, difference = brick.apply(x, b=2 * x, call_id="first")
    call = get_application_call(total)
    assert brick.allocated and call.metadata["call_id"] == "first" and call.source[0] == __file__
    for name, role in [("a", INPUT), ("b", INPUT), ("total", OUTPUT)]:
        copy = the(find(total, f"/pair/{name}"))
        assert (copy.name, copy.tag.name, copy.tag.roles) == (f"pair_apply_{name}", name, [role])
        assert copy.tag.annotations == [brick, call]
    assert function([x], [total, difference, *find(total, "/pair/product")])(3) == [9, -3, 18]
    assert x.name == "x" and not hasattr(x.tag, "roles")


def test_undeclared_names_and_plain_values():
    brick = Pair()
    output, number, given = brick.spread(x, 5)
    assert (output.tag.name, output.owner.inputs[0].tag.name) == ("output_0", "args_0")
    assert number == 5 and given is brick.spread


def test_the_forms_of_a_result():
    assert list(Pair().apply(x, as_dict=True)) == ["total", "difference"]
    assert [y.name for y in Tanh().apply(x, as_list=True)] == ["tanh_apply_output"]
    with pytest.raises(ValueError, match="not both"):
        Tanh().apply(x, as_list=True, as_dict=True)


def test_properties_delegates_and_attributes_belong_to_each_brick():
    a, b = Pair("a"), Pair("b")
    a.apply.outputs = ["plus", "minus"]
    assert (a.forward.label, b.forward.label) == ("A", "B")
    assert (a.forward.outputs, b.forward.outputs) == (["plus", "minus"], ["total", "difference"])
    assert not hasattr(a.forward, "states")


def test_mistakes_are_refused():
    with pytest.raises(ValueError, match=r"2 outputs.*\['only'\]"):
        Pair().surplus(x)
    with pytest.raises(ValueError, match=r"/pair applies /tanh.*children"):
        Pair().stranger(x)
    with pytest.raises(ValueError, match=r"\['z'\] are not arguments"):
        application(inputs=["z"])(lambda self, a: a)
    with pytest.raises(TypeError, match="cost_matrix"):
        CostMatrix()
    assert Tanh().apply(x).name == "tanh_apply_output"


def test_an_application_pickles_with_its_brick():
    method = pickle.loads(pickle.dumps(rebind(Softmax("top").log_probabilities)))
    assert method(pt.vector()).name == "top_log_probabilities_output"


SCRIPT = """
import pickle, sys, cloudpickle
import pytensor.tensor as pt
from brickutils.bricks import Brick, application

class Double(Brick):
    @application
    def apply(self, x):
        return 2 * x

    @apply.property("outputs")
    def apply_outputs(self):
        return ["twice"]

assert pickle.loads(pickle.dumps(Double.apply, 0)) is Double.apply
sys.stdout.buffer.write(cloudpickle.dumps((Double.apply, Double())))
"""


def test_an_application_of_a_script_pickles_by_name_or_with_its_class():
    made = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True).stdout
    for _ in range(2):
        own, brick = pickle.loads(made)
        assert own is type(brick).apply
        assert brick.apply(pt.vector()).name == "double_apply_twice"
        made = cloudpickle.dumps((own, brick))
