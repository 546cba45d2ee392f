"""The machine instructions of the operations that `simd.py` defines, under the same names."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from beliefnet.core.types import VECTOR_WIDTH as WIDTH

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INT = ir.IntType(32)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("Lanes")


@extending.register_model(_Lanes)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _operation(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *arguments)` a function of kernels.

    An array and a tuple of indices, if they come first, reach `emit` as one address.
    """

    def declare(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            kinds, values = signature.args[0], cgutils.unpack_tuple(builder, packed[0])
            if values and isinstance(kinds[0], types.Array):
                array = context.make_array(kinds[0])(context, builder, values[0])
                index = cgutils.unpack_tuple(builder, values[1])
                item = cgutils.get_item_pointer(
                    context, builder, kinds[0], array, index, boundscheck=context.enable_boundscheck
                )
                values[:2] = [item]
            value = emit(builder, *values)
            return context.get_dummy_value() if result is types.none else value

        def typed(context: Any, *given: Any) -> Any:
            kinds = [types.unliteral(kind) for kind in given]
            if kinds and isinstance(kinds[0], types.Array):
                kinds[1] = types.UniTuple(types.intp, kinds[0].ndim)
            return result(types.StarArgTuple.from_types(kinds)), generate

        return extending.intrinsic(typed)

    return declare


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _vector(builder: Any, value: Any) -> Any:
    """A vector as it is; a number in every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(ir.VectorType(value.type, WIDTH)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, WIDTH)(None))


def _wide(builder: Any, item: Any, kind: Any = _VECTOR) -> Any:
    return builder.bitcast(item, kind.as_pointer())


def _mask(builder: Any, count: Any) -> Any:
    positions = ir.VectorType(count.type, WIDTH)(list(range(WIDTH)))
    return builder.icmp_signed("<", positions, _vector(builder, count))


@_operation(_lanes)
def load(builder: Any, item: Any) -> Any:
    return builder.load(_wide(builder, item), align=8)


@_operation(types.none)
def store(builder: Any, item: Any, value: Any) -> None:
    builder.store(_vector(builder, value), _wide(builder, item), align=8)


@_operation(_lanes)
def load_some(builder: Any, item: Any, count: Any) -> Any:
    arguments = _wide(builder, item), _INT(8), _mask(builder, count), _VECTOR(None)
    return _call(builder, f"llvm.masked.load.v{WIDTH}f64.p0", _VECTOR, *arguments)


@_operation(types.none)
def store_some(builder: Any, item: Any, count: Any, value: Any) -> None:
    arguments = value, _wide(builder, item), _INT(8), _mask(builder, count)
    _call(builder, f"llvm.masked.store.v{WIDTH}f64.p0", ir.VoidType(), *arguments)


@_operation(types.none)
def store_int16(builder: Any, item: Any, value: Any) -> None:
    kind = ir.VectorType(ir.IntType(16), WIDTH)
    builder.store(builder.fptosi(value, kind), _wide(builder, item, kind), align=2)


@_operation(types.none)
def prefetch(builder: Any, item: Any, offset: Any) -> None:
    address = builder.bitcast(builder.gep(item, [offset]), ir.IntType(8).as_pointer())
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))


@_operation(_lanes)
def zeros(builder: Any) -> Any:
    return _VECTOR(None)


@_operation(_lanes)
def size(builder: Any, value: Any) -> Any:
    return _call(builder, f"llvm.fabs.v{WIDTH}f64", _VECTOR, value)


@_operation(_lanes)
def if_greater(builder: Any, *values: Any) -> Any:
    a, b, then, otherwise = (_vector(builder, value) for value in values)
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@_operation(types.float64)
def total(builder: Any, value: Any) -> Any:
    for shift in (4, 2, 1):
        swap = ir.VectorType(_INT, WIDTH)([lane ^ shift for lane in range(WIDTH)])
        value = builder.fadd(value, builder.shuffle_vector(value, value, swap))
    return builder.extract_element(value, _INT(0))


@_operation(types.int64)
def popcount(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


def _define(function: Any, instruction: str) -> None:
    """An arithmetic operator on a vector or a float, and a vector."""
    extending.type_callable(function)(
        lambda _: lambda left, right: _lanes if right == _lanes else None
    )

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = values
        return getattr(builder, instruction)(_vector(builder, left), right, flags=("contract",))

    for left in (_Lanes, types.float64):
        extending.lower_builtin(function, left, _Lanes)(emit)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
