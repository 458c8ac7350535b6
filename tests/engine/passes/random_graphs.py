"""Random expressions, each built twice: as a graph, and as a value that NumPy computes."""

import operator
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
import scipy.special
from pytensor import ifelse

from brickutils import function

DTYPES = ["float64"] * 3 + ["float32"] * 3 + ["int64", "int32", "int8", "uint8", "bool", "bool"]
SHAPES = [(), (3,), (3,), (3,), (3, 3), (3, 3), (1, 3), (3, 1), (2, 3, 3), (0, 3)]
VALUES = {"bool": [0, 1, 1], "uint8": [0, 1, 2, 200], "int8": [-3, -1, 0, 2, 100]}
CONSTANTS = [0, 1, 1, -1, 2, 3, 0.0, 1.0, 1.0, -1.0, 0.5, 2.0, -2.0]


def named(names):
    return {name: (getattr(pt, name), getattr(np, name)) for name in names.split()}


def operators(names):
    return {name: (getattr(operator, name),) * 2 for name in names.split()}


# These keep multiples of a power of two exact, so that what jumps may follow them.
EXACT = {
    1: operators("neg abs") | named("square"),
    2: operators("add sub mul") | named("maximum minimum"),
}
JUMPING = {
    1: named("sign floor ceil") | operators("invert"),
    2: operators("floordiv mod and_ or_ xor"),
}
ROUNDING = {
    1: named("exp log log1p expm1 sqrt tanh sin cosh arcsinh reciprocal")
    | {"sigmoid": (pt.sigmoid, scipy.special.expit), "erf": (pt.erf, scipy.special.erf)}
    | {"softplus": (pt.softplus, lambda x: np.logaddexp(0, x))},
    2: operators("truediv pow"),
}
TESTS = operators("lt le gt ge") | {"eq": (pt.eq, np.equal), "neq": (pt.neq, np.not_equal)}


class Unsuitable(Exception):
    """The expression is illegal, or so ill-conditioned that rounding decides its value."""


@dataclass
class Term:
    variable: object
    value: np.ndarray
    text: str
    is_exact: bool = True
    # The largest number on the way, by which rounding errors scale.
    scale: float = 1.0


class RandomGraph:
    """``terms`` are expressions of the keys of ``given``, and finite at every step."""

    def __init__(self, seed, count=6, depth=4):
        self.rng, self.given, self.seen = np.random.default_rng(seed), {}, []
        self.terms = []
        for _ in range(count):
            self.seen = []
            self.terms.append(self.term(self.rng.integers(2, depth + 1)))

    def faults(self, **options):
        """Compile the terms, and describe each whose value is not NumPy's."""
        outputs = [term.variable for term in self.terms]
        compiled = function(list(self.given), outputs, on_unused_input="ignore", **options)
        results = compiled(*self.given.values())
        return [
            f"{term.text}\n  is {result!r},\n  not {term.value!r}"
            for term, result in zip(self.terms, results, strict=True)
            if not agrees(result, term)
        ]

    def pick(self, choices):
        return list(choices)[self.rng.integers(len(choices))]

    def term(self, depth):
        if self.seen and self.rng.random() < 0.15:
            return self.pick(self.seen)
        if depth <= 0:
            return self.input(self.pick(DTYPES), self.pick(SHAPES))
        kinds = [self.entrywise] * 8 + [self.compare, self.choose, self.cast, self.reduce]
        kinds += [self.read, self.write, self.rearrange, self.combine]
        while True:
            try:
                with np.errstate(all="ignore"):
                    self.seen.append(self.pick(kinds)(depth - 1))
                return self.seen[-1]
            except Unsuitable:
                pass

    def input(self, dtype, shape, choices=None):
        if choices is None:
            choices = VALUES.get(dtype, np.arange(-3, 5) / (2 if "float" in dtype else 1))
        value = np.asarray(self.rng.choice(choices, shape)).astype(dtype)
        if self.rng.random() < 0.15:
            return Term(pt.constant(value), value, f"constant({value.tolist()}, {dtype})")
        sizes = [n if n == 1 or self.rng.random() < 0.2 else None for n in shape]
        variable = pt.tensor(f"x{len(self.given)}", dtype=dtype, shape=sizes)
        self.given[variable] = value
        self.seen.append(Term(variable, value, f"{variable}({value.tolist()}, {dtype})"))
        return self.seen[-1]

    def operands(self, depth, count):
        terms = [self.term(depth)]
        for _ in range(count - 1):
            if self.rng.random() < 0.35:
                constant = pt.constant(self.pick(CONSTANTS))
                other = Term(constant, constant.data, str(constant.data))
            else:
                other = self.term(self.rng.integers(depth + 1))
            terms.insert(self.rng.integers(2), other)
        return terms

    def entrywise(self, depth):
        table, count = self.pick([EXACT] * 4 + [ROUNDING] * 3 + [JUMPING]), self.pick([1, 2, 2])
        name, terms = self.pick(table[count]), self.operands(depth, count)
        if table is JUMPING:
            require(all(x.is_exact for x in terms))
        if table is ROUNDING:
            poles = (np.minimum(abs(x.value), abs(x.value + 1)) for x in terms if not x.is_exact)
            require(all((distance > 0.05).all() for distance in poles))
            require(name != "pow" or terms[1].is_exact)
        return applied(name, *table[count][name], terms, promotes=True, rounds=table is ROUNDING)

    def compare(self, depth):
        name, terms = self.pick(TESTS), self.operands(depth, 2)
        require(all(x.is_exact for x in terms))
        return applied(name, *TESTS[name], terms)

    def choose(self, depth):
        terms = self.operands(depth, 2)
        if self.rng.random() < 0.2:
            return applied("ifelse", ifelse, lambda c, a, b: a if c else b, [self.flag(), *terms])
        if self.rng.random() < 0.2:
            terms.append(self.term(0))
            return applied("clip", pt.clip, clip, terms, promotes=True)
        condition = self.term(self.rng.integers(2))
        require(condition.is_exact)
        return applied("switch", pt.switch, np.where, [condition, *terms])

    def flag(self):
        return self.input("bool", ())

    def cast(self, depth):
        x, dtype = self.term(depth), self.pick(DTYPES)
        require(x.is_exact or "float" in dtype)
        if x.value.dtype.kind == "f" and "int" in dtype:
            # Beyond its range the result is undefined.
            require(((x.value >= 0) | (dtype != "uint8")).all() and (abs(x.value) < 127).all())
        return both(f"astype[{dtype}]", lambda _, x: x.astype(dtype), [x])

    def reduce(self, depth):
        x = self.term(depth)
        name = self.pick(
            [
                "sum",
                "sum",
                "sum",
                "mean",
                "prod",
                "max",
                "min",
                "any",
                "all",
                "argmax",
                "argmin",
                "cumsum",
                "sort",
            ]
        )
        axis = self.pick([None, *range(x.value.ndim)])
        require(x.is_exact or not name.startswith("a"))
        require(name != "mean" or x.value.size)
        text = f"{name}[{axis}]"
        if name == "cumsum":
            return both(text, lambda xp, x: xp.cumsum(x, axis), [x], promotes=True)
        return both(text, lambda xp, x: getattr(xp, name)(x, axis), [x], rounds=name == "mean")

    def index(self, x):
        """Return an index of ``x`` as a graph takes it, and as NumPy does."""
        require(x.value.ndim)

        def bound():
            n = self.pick([None, None, -4, -2, -1, 0, 1, 2, 5])
            return n if n is None or self.rng.random() < 0.7 else self.input("int64", (), [n])

        def entry(size):
            kind = self.pick(
                ["slice", "slice", "one", "many", "many", "mask"] if size else ["slice"]
            )
            if kind == "slice":
                return slice(bound(), bound(), self.pick([None, None, -1, 2, -2]))
            if kind == "mask":
                return self.input("bool", (size,))
            return self.input("int64", () if kind == "one" else (3,), range(-size, size))

        def side(i, field):
            if isinstance(i, slice):
                return slice(side(i.start, field), side(i.stop, field), i.step)
            return getattr(i, field, i)

        entries = [entry(n) for n in x.value.shape[: self.rng.integers(1, x.value.ndim + 1)]]
        return [tuple(side(i, field) for i in entries) for field in ("variable", "value")]

    def read(self, depth):
        symbolic, plain = self.index(x := self.term(depth))
        return applied(f"read{symbolic}{plain}", lambda x: x[symbolic], lambda x: x[plain], [x])

    def write(self, depth):
        symbolic, plain = self.index(x := self.term(depth))
        y = self.term(self.rng.integers(depth + 1))
        if self.rng.random() < 0.6:
            old = applied("old", lambda x: x[symbolic], lambda x: x[plain], [x])
            y = applied("add", operator.add, operator.add, [old, y], promotes=True)
        require(np.can_cast(y.value.dtype, x.value.dtype))
        name = self.pick(["set", "inc"])

        def written(x, y):
            x = x.copy()
            (np.add.at if name == "inc" else operator.setitem)(x, plain, y.astype(x.dtype))
            return x

        def build(x, y):
            return getattr(x[symbolic], name)(y)

        result = applied(f"{name}{symbolic}{plain}", build, written, [x, y])
        if self.rng.random() < 0.7:
            return result
        return applied("read_back", lambda x: x[symbolic], lambda x: x[plain], [result])

    def rearrange(self, depth):
        forms = {
            "transpose": lambda _, x: x.T,
            "ravel": lambda _, x: x.ravel(),
            "rows": lambda _, x: x.reshape((-1, 3)),
            "expand": lambda _, x: x[None],
            "reverse": lambda _, x: x[::-1],
            "diagonal": lambda _, x: x.diagonal(),
            "ones_like": lambda xp, x: xp.ones_like(x),
            "zeros_like": lambda xp, x: xp.zeros_like(x),
            "broadcast": lambda xp, x: xp.broadcast_to(x, (3, 3)),
            "repeat": lambda xp, x: xp.repeat(x, 2, 0),
        }
        return both(name := self.pick(forms), forms[name], [self.term(depth)])

    def combine(self, depth):
        terms = [self.term(depth), self.term(self.rng.integers(depth + 1))]
        forms = {
            "dot": lambda xp, a, b: xp.dot(a, b),
            "matmul": lambda _, a, b: a @ b,
            "concatenate": lambda xp, a, b: xp.concatenate([a, b]),
            "stack": lambda xp, a, b: xp.stack([a, b]),
        }
        return both(name := self.pick(forms), forms[name], terms, promotes=True)


def clip(x, low, high):
    return np.where(x < low, low, np.where(x > high, high, x))


def require(condition):
    if not condition:
        raise Unsuitable


def both(name, form, terms, **options):
    return applied(name, lambda *x: form(pt, *x), lambda *x: form(np, *x), terms, **options)


def applied(name, build, compute, terms, promotes=False, rounds=False):
    """Return the term of an operation. The graph decides its dtype, and NumPy its value."""
    # PyTensor stretches an axis only if its type says that it has one entry.
    require(name.startswith("read") or all(is_declared(x) for x in terms))
    try:
        variable = build(*(x.variable for x in terms))
        values = [x.value.astype(variable.dtype) if promotes else x.value for x in terms]
        value = np.asarray(compute(*values)).astype(variable.dtype)
    except (TypeError, ValueError, IndexError, AssertionError, NotImplementedError) as error:
        raise Unsuitable from error
    require(variable.type.is_valid_value(value) and value.dtype != "float16")
    scale = max(abs(value.astype(float)).max(initial=0), *(x.scale for x in terms))
    require(np.isfinite(value).all() and scale < 2000 and value.size < 200)
    is_exact = value.dtype.kind != "f" or (not rounds and all(x.is_exact for x in terms))
    return Term(variable, value, f"{name}({', '.join(x.text for x in terms)})", is_exact, scale)


def is_declared(term):
    return term.variable.broadcastable == tuple(n == 1 for n in term.value.shape)


def agrees(result, term):
    if (result.dtype, result.shape) != (term.value.dtype, term.value.shape):
        return False
    if result.dtype.kind != "f":
        return np.array_equal(result, term.value)
    return np.allclose(result, term.value, rtol=1e-4, atol=1e-5 * term.scale)
