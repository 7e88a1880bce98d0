"""The operators that can be imported. Each takes a `Node` and its inputs, and gives its output or a list of them."""

from netdsl.formats.onnx_import.operators import (
    classical,
    elementwise,
    loops,
    products,
    rearranging,
    recurrent,
    reductions,
    windows,
)

_STANDARD = rearranging, elementwise, products, windows, reductions, recurrent, loops
OPERATORS = {
    "": {name: operator for module in _STANDARD for name, operator in module.OPERATORS.items()},
    "ai.onnx.ml": classical.OPERATORS,
}
OPERATORS["ai.onnx"] = OPERATORS[""]
