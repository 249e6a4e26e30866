"""Vector instructions on runs of bytes, where Numba would emit scalar code.

Each takes contiguous `uint8` rows, and checks no bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

RUN_LENGTH = 32  # bytes

_RUN = ir.VectorType(ir.IntType(8), RUN_LENGTH)


def _get_address(context: Any, builder: Any, row_type: Any, row: Any, offset: Any) -> Any:
    assert (row_type.dtype, row_type.ndim, row_type.layout) == (types.uint8, 1, "C")
    data = context.make_array(row_type)(context, builder, row).data
    return builder.bitcast(builder.gep(data, [offset]), _RUN.as_pointer())


def _type_holds_only(_: Any, row: Any, offset: Any, value: Any) -> tuple[Any, Any]:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        run = builder.load(_get_address(context, builder, row, *arguments[:2]), align=1)
        first = builder.insert_element(_RUN(None), arguments[2], ir.IntType(32)(0))
        expected = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), RUN_LENGTH)(None))
        differs = builder.bitcast(builder.icmp_unsigned("!=", run, expected), ir.IntType(RUN_LENGTH))
        return builder.icmp_unsigned("==", differs, differs.type(0))

    return types.boolean(row, types.intp, types.uint8), generate_code


def _type_copy(_: Any, source: Any, target: Any, offset: Any) -> tuple[Any, Any]:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        run = builder.load(_get_address(context, builder, source, arguments[0], arguments[2]), align=1)
        builder.store(run, _get_address(context, builder, target, *arguments[1:]), align=1)

    return types.void(source, target, types.intp), generate_code


holds_only, copy = intrinsic(_type_holds_only), intrinsic(_type_copy)
