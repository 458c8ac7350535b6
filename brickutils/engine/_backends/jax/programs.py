"""A graph as compiled JAX functions, one for each set of shapes, and the device they run on."""

import logging
import os
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from itertools import starmap
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.scalar.basic import ScalarType
from pytensor.tensor.type import DenseTensorType

from brickutils._util.locking import settings_lock
from brickutils._util.types import Shape
from brickutils.engine._backends.base import LOCAL_RANK
from brickutils.engine._backends.commits import commit, stores, update_targets
from brickutils.engine._backends.jax.residence import (
    OnDevice,
    allow_on_device,
    as_generator,
    as_key,
    on_device,
    on_host,
)
from brickutils.engine._backends.jax.tracing import Question, Trace, Untraceable
from brickutils.engine._interpreter import Interpreter
from brickutils.engine._types import Storage
from brickutils.engine._variables import is_generator

logger = logging.getLogger(__name__)

# Shapes that depend on the data could otherwise fill the memory with code.
_MAX_STAGES = 1024
# Without it, a GPU adds in whatever order its threads arrive, and picks kernels by timing them.
_DETERMINISM = "xla_gpu_deterministic_ops"
_config: Any = jax.config


class _Stage:
    """The graph compiled as far as ``answers`` allow: to its end, or to the next question."""

    def __init__(self, program: "Program", arguments: list[Any], answers: Sequence[Any]) -> None:
        fgraph, trace = program.fgraph, Trace(answers, program.optimized)
        self.errors, self.asks = trace.errors, False

        def traced(*inputs: jax.Array) -> list[Any]:
            try:
                values = trace.call(fgraph, inputs)
            except Question as question:
                self.asks = True
                return [question.value]
            return [*map(as_key, values), trace.status]

        # A GPU would round the factors of float32 products to 10 bits.
        precision = _config.jax_default_matmul_precision or "highest"
        with settings_lock, jax.default_matmul_precision(precision):
            jaxpr = jax.make_jaxpr(traced)(*arguments)
        # An update can be written over the old value, if it has the same shape.
        self.donated = {
            output: i
            for output, i in program.resident_updates.items()
            if not self.asks and jaxpr.out_avals[output].shape == arguments[i].shape
        }

        def step(*inputs: jax.Array) -> list[Any]:
            outputs = list(jaxpr_as_fun(jaxpr)(*inputs))
            if self.errors:
                # The old values are gone after the call, so a failed one must hand them back.
                for output, i in self.donated.items():
                    outputs[output] = jnp.where(outputs[-1] == 0, outputs[output], inputs[i])
            return outputs

        donated = tuple(self.donated.values())
        options = {} if _DETERMINISM in os.environ.get("XLA_FLAGS", "") else {_DETERMINISM: True}
        self.run = jax.jit(step, donate_argnums=donated, compiler_options=options)
        self.has_run = False


class Program:
    """Computes ``fgraph`` from ``cells``, its inputs' storage, and applies all updates or none."""

    def __init__(
        self, fgraph: FunctionGraph, cells: list[Storage], optimized: Callable[[Op], FunctionGraph]
    ) -> None:
        self.fgraph, self.cells, self.optimized = fgraph, cells, optimized
        self._stages: OrderedDict[Any, _Stage] = OrderedDict()
        self._readers = [_reader(x) for x in fgraph.inputs]
        self._updates = dict(fgraph.update_mapping or {})
        self.resident_updates = {
            output: i for output, i in self._updates.items() if self._readers[i] is on_device
        }
        self._targets = update_targets(fgraph, cells)
        self._device = _own_device()
        self._keyed = [is_generator(output) for output in fgraph.outputs]
        self._traceable = True
        for x in (*fgraph.inputs, *fgraph.outputs):
            if self._traceable and not (is_generator(x) or _is_array(x)):
                self._give_up(f"{x} is a {x.type}, not an array")

    def __call__(self) -> list[Any]:
        if self._traceable:
            try:
                # Indices are int64 even where floats are float32. The graph says which is which.
                with jax.enable_x64(True), self._device():
                    return self._on_jax()
            except Untraceable as reason:
                self._give_up(str(reason))
        return self._on_numpy()

    def _on_jax(self) -> list[Any]:
        arguments = [read(cell) for read, cell in zip(self._readers, self.cells, strict=True)]
        shapes = tuple([x.shape for x in arguments])
        answers: tuple[Any, ...] = ()
        while (stage := self._stage(shapes, answers, arguments)).asks:
            answers += (tuple(np.ravel(np.asarray(stage.run(*arguments)[0])).tolist()),)
        if not stage.has_run:
            # JAX's first call is Python code, where an interruption would lose what was donated.
            for i in stage.donated.values():
                arguments[i] = jnp.copy(arguments[i])
        ran: list[list[jax.Array]] = []
        try:
            # As one call into C, so that results which exist are also kept.
            ran.extend(starmap(stage.run, [arguments]))
            stage.has_run = True
            failure, outputs = self._settle(stage, ran[0])
        except BaseException:
            # The old values are gone, so the step has to be finished.
            while ran:
                with suppress(KeyboardInterrupt):
                    self._settle(stage, ran[0])
                    break
            raise
        if failure:
            raise stage.errors[failure - 1]()
        return outputs

    def _settle(self, stage: _Stage, results: list[jax.Array]) -> tuple[int, list[Any]]:
        """Store what a stage has computed, and return its status and outputs. This may repeat."""
        *values, status = results
        # This waits for the device, which may be reading the caller's arrays until then.
        if failure := int(np.asarray(status)):
            for output, i in stage.donated.items():
                self.cells[i][0] = OnDevice(values[output])
            return failure, []
        outputs = [self._delivered(output, value) for output, value in enumerate(values)]
        commit(stores(self._targets, outputs))
        return 0, outputs

    def _stage(
        self, shapes: tuple[Shape, ...], answers: tuple[Hashable, ...], arguments: list[Any]
    ) -> _Stage:
        if (stage := self._stages.get((shapes, answers))) is None:
            stage = self._stages[shapes, answers] = _Stage(self, arguments, answers)
        # So the first is the one that has gone unused the longest.
        self._stages.move_to_end((shapes, answers))
        if len(self._stages) > _MAX_STAGES:
            self._stages.popitem(last=False)
        return stage

    def _delivered(self, output: int, value: jax.Array) -> object:
        if output in self.resident_updates:
            return OnDevice(value)
        if not self._keyed[output]:
            return np.array(value)
        if output not in self._updates:
            return as_generator(value)
        return as_generator(value, type(self.cells[self._updates[output]][0].bit_generator))

    def _give_up(self, reason: str) -> None:
        self._traceable = False
        logger.warning(
            "JAX cannot compile this function, as %s. It runs on NumPy instead, which is slow. "
            'Change that part, or compile the function with backend="numba".',
            reason,
        )

    def _on_numpy(self) -> list[Any]:
        values = Interpreter(dict(zip(self.fgraph.inputs, map(on_host, self.cells), strict=True)))
        outputs = values.results(self.fgraph.outputs)
        commit(stores(self._targets, outputs))
        return outputs


def _is_array(variable: Variable) -> bool:
    return isinstance(variable.type, DenseTensorType | ScalarType)


def _reader(variable: Variable) -> Callable[[list[Any]], Any]:
    """Return the function that makes an argument for JAX of what ``variable``'s storage holds."""
    if is_generator(variable):
        return lambda cell: as_key(cell[0])
    if isinstance(variable, SharedVariable) and _is_array(variable):
        allow_on_device(variable)
        return on_device
    return lambda cell: np.asarray(cell[0], variable.type.dtype)


def _own_device() -> Callable[[], AbstractContextManager[Any]]:
    """Return what makes a context in which a rank has its own device, unless one is chosen."""
    if LOCAL_RANK not in os.environ or _config.jax_default_device is not None:
        return nullcontext
    devices = jax.local_devices()
    return partial(jax.default_device, devices[int(os.environ[LOCAL_RANK]) % len(devices)])
