"""Matrix products, a tile of a few rows and a cache line or two at a time.

BLAS rearranges both operands on each call, which takes longer than a small product does. Here the
right operand is used as it lies, or is rearranged once for all steps of a recurrent loop.
"""

from collections.abc import Callable

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic, register_jitable

from brickutils.engine._backends.numba.kernels.caching import cached_kernel
from brickutils.engine._types import Array

LINE_BYTES = 64
_HAS_AVX512 = bool(binding.get_host_cpu_features().get("avx512f"))
# A tile's sums must fit in the registers, of which AVX-512 has four times as much.
_ROWS, _LINES = (8, 2) if _HAS_AVX512 else (6, 1)
_FEW_ROWS, _WIDE_BYTES = 4, _LINES * LINE_BYTES

# A matrix that is never made. Its entry (i, j) is the first array's at rows[i] + columns[j].
Gathered = tuple[Array, Array, Array]


@intrinsic(prefer_literal=True)
def _tile(
    typing: object,
    a: numba.types.Array | numba.types.BaseTuple,
    b: numba.types.Array,
    c: numba.types.Array,
    row: numba.types.Integer,
    stop: numba.types.Integer,
    b_column: numba.types.Integer,
    c_column: numba.types.Integer,
    rows: numba.types.IntegerLiteral,
    lines: numba.types.IntegerLiteral,
) -> tuple[Signature, Callable[..., None]]:
    """Set a tile of ``c`` to ``rows`` rows of ``a`` times ``lines`` lines of columns of ``b``.

    Written for LLVM, since no loop in Python would keep the sums in registers. From ``stop`` on,
    the row before it is computed again. ``a`` may be `Gathered`.
    """

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> None:
        first, end, b_start, c_start = values[3:7]
        is_gathered = isinstance(a, numba.types.BaseTuple)
        kinds = [b, c, *(a if is_gathered else [a])]
        given = cgutils.unpack_tuple(builder, values[0]) if is_gathered else values[:1]
        arrays = [
            context.make_array(k)(context, builder, x)
            for k, x in zip(kinds, [*values[1:3], *given], strict=True)
        ]
        width = LINE_BYTES * 8 // b.dtype.bitwidth
        line = ir.VectorType(context.get_data_type(b.dtype), width)

        def entry(which: int, *index: ir.Value) -> ir.Value:
            return cgutils.get_item_pointer(context, builder, kinds[which], arrays[which], index)

        def line_at(which: int, i: ir.Value, j: ir.Value) -> ir.Value:
            return builder.bitcast(entry(which, i, j), line.as_pointer())

        def left_at(i: ir.Value, k: ir.Value) -> ir.Value:
            if not is_gathered:
                return builder.load(entry(2, i, k))
            row = entry(2, builder.load(entry(3, i)))
            return builder.load(builder.gep(row, [builder.load(entry(4, k))]))

        depth, _ = cgutils.unpack_tuple(builder, arrays[0].shape)
        last = builder.sub(end, end.type(1))
        wanted = [builder.add(first, first.type(i)) for i in range(rows.literal_value)]
        found = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in wanted]
        offsets = [first.type(width * j) for j in range(lines.literal_value)]
        sums = [[cgutils.alloca_once_value(builder, line(None)) for _ in offsets] for _ in found]
        everywhere, fused = ir.VectorType(ir.IntType(32), width)(None), ["contract"]
        with cgutils.for_range(builder, depth) as loop:
            places = [line_at(0, loop.index, builder.add(b_start, j)) for j in offsets]
            rights = [builder.load(place, align=1) for place in places]
            for i, totals in zip(found, sums, strict=True):
                left = left_at(i, loop.index)
                left = builder.insert_element(line(None), left, ir.IntType(32)(0))
                left = builder.shuffle_vector(left, left, everywhere)
                for right, total in zip(rights, totals, strict=True):
                    term = builder.fmul(left, right, flags=fused)
                    builder.store(builder.fadd(builder.load(total), term, flags=fused), total)
        for i, totals in zip(found, sums, strict=True):
            for j, total in zip(offsets, totals, strict=True):
                builder.store(builder.load(total), line_at(1, i, builder.add(c_start, j)), align=1)

    return numba.void(a, b, c, *[numba.intp] * 4, rows, lines), generate


@numba.njit(fastmath=False, inline="always")
def _tiles(
    a: Array, b: Array, c: Array, row: int, stop: int, b_column: int, c_column: int, width: int
) -> None:
    """Compute ``width`` columns of a few rows: a tile's worth, a line's worth, or fewer."""
    if width * c.itemsize == _WIDE_BYTES and stop - row > _FEW_ROWS:
        _tile(a, b, c, row, stop, b_column, c_column, _ROWS, _LINES)
    elif width * c.itemsize == _WIDE_BYTES:
        _tile(a, b, c, row, stop, b_column, c_column, _FEW_ROWS, _LINES)
    elif width * c.itemsize == LINE_BYTES:
        _tile(a, b, c, row, stop, b_column, c_column, _ROWS, 1)
    else:
        for i in range(row, min(row + _ROWS, stop)):
            for j in range(width):
                total = c.dtype.type(0)
                for k in range(len(b)):
                    total += a[i, k] * b[k, b_column + j]
                c[i, c_column + j] = total


@numba.njit(fastmath=False)
def _strip(a: Array, strip: Array, c: Array, column: int) -> None:
    """Set the columns of ``c`` from ``column`` on to ``a @ strip``."""
    for row in range(0, len(a), _ROWS):
        _tiles(a, strip, c, row, len(a), 0, column, strip.shape[1])


@register_jitable
def _strip_width(x: Array) -> int:
    """Return the width of the widest strip that fits in ``x``."""
    row = x.shape[1] * x.itemsize
    return max(1, (_WIDE_BYTES if row >= _WIDE_BYTES else min(row, LINE_BYTES)) // x.itemsize)


def panels_of(b: Array) -> Array:
    """Cut ``b`` into strips, for `multiply`. The last may overlap the one before."""
    width = _strip_width(b)
    whole, rest = divmod(b.shape[1], width)
    panels = np.empty((whole + bool(rest), len(b), width), b.dtype)
    panels[:whole] = b[:, : whole * width].reshape(len(b), whole, width).swapaxes(0, 1)
    if rest:
        panels[-1] = b[:, -width:]
    return panels


@numba.njit(fastmath=False)
def multiply(a: Array, panels: Array, c: Array) -> None:
    """Set ``c`` to the product of ``a`` and the matrix that ``panels`` were cut from."""
    width = panels.shape[2]
    for p in range(len(panels)):
        _strip(a, panels[p], c, min(p * width, c.shape[1] - width))


@cached_kernel()
def multiply_rows(a: Array, b: Array, c: Array, start: int, stop: int) -> None:
    """Set some rows of ``c`` to those of ``a @ b``. Only ``a`` need not be contiguous."""
    widest, line = _strip_width(c), LINE_BYTES // c.itemsize
    for row in range(start, stop, _ROWS):
        for column in range(0, c.shape[1], widest):
            width = widest if c.shape[1] - column > line else min(widest, line)
            column = min(column, c.shape[1] - width)
            _tiles(a, b, c, row, stop, column, column, width)


@cached_kernel()
def multiply_stacks(a: Array, b: Array, c: Array, start: int, stop: int) -> None:
    """Set some ``c[i]`` to ``a[i] @ b[i]``."""
    for i in range(start, stop):
        multiply_rows(a[i], b[i], c[i], np.intp(0), a.shape[1])


def whole_panels(columns: int, itemsize: int) -> tuple[int, int]:
    """Return how many panels of whole lines hold so many columns, and the width of each."""
    lines = -(-columns * itemsize // LINE_BYTES)
    at_once = 1 if lines % _LINES else _LINES
    return lines // at_once, at_once * LINE_BYTES // itemsize


@cached_kernel()
def multiply_gathered(a: Gathered, panels: Array, c: Array) -> None:
    """Set ``c`` to the product of ``a`` and the `whole_panels`, as they lie side by side."""
    count, width = len(a[1]), panels.shape[2]
    for p in range(len(panels)):
        for row in range(0, count, _ROWS):
            if _LINES > 1 and width * c.itemsize == _WIDE_BYTES:
                _tile(a, panels[p], c, row, count, 0, p * width, _ROWS, _LINES)
            else:
                _tile(a, panels[p], c, row, count, 0, p * width, _ROWS, 1)
