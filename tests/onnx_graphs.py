"""Small ONNX graphs in ONNX's own text syntax, for the settings that the exporters' models leave out."""

import math

import numpy as np

IMAGE, SERIES = "float[N,4,7,6] x", "float[N,4,3] x"
STEPS = "t = Transpose<perm=[1,0,2]>(x)"
# By name: the inputs and the nodes. An input named in capitals is given random weights, and `y` is the output.
GRAPHS = {
    "gemm": ("float[N,3] x, float[3,2] W, float[2] B", "y = Gemm<alpha=0.5, beta=-2.0>(x, W, B)"),
    "weights_on_the_left": ("float[N,3] x, float[2,3] W", "t = Gemm<transB=1>(W, x) y = Transpose(t)"),
    "no_batch": ("float[3] x, float[3,2] W, float[2] B", "t = MatMul(x, W) y = Add(t, B)"),
    "vector_of_weights": (f"{SERIES}, float[3] W", "y = MatMul(x, W)"),
    "doubles": ("double[N,3] x, double[3,2] W", "t = MatMul(x, W) y = Tanh(t)"),
    "read_twice": (
        "float[N,3] x, float[3,3] W, float[3] B",
        "a = MatMul(x, W) b = Add(a, B) c = Relu(a) d = MatMul(c, W) e = MatMul(x, W) f = Add(d, e) y = Sum(b, f, x)",
    ),
    "gain_by_position": (f"{SERIES}, float[3,2] W, float[4,1] G", "a = MatMul(x, W) b = Mul(a, G) y = Sub(G, b)"),
    "repeated_columns": (
        "float[N,5] x, float[5,2] W",
        "i = Constant<value_ints=[4,0,0,-2]>() a = Gather<axis=1>(x, i) p = Constant<value_ints=[0,1,0,0]>() "
        "v = Constant<value_float=2.5>() b = Pad(a, p, v) c = MatMul(b, W) y = Concat<axis=1>(c, b, x)",
    ),
    "slices": (
        IMAGE,
        "s = Constant<value_ints=[1,-1]>() e = Constant<value_ints=[99,-99]>() a = Constant<value_ints=[2,3]>() "
        "k = Constant<value_ints=[2,-2]>() t = Slice(x, s, e, a, k) "
        "l, r = Split<axis=1, num_outputs=2>(t) y = Mul(l, r)",
    ),
    "backwards_from_before_the_start": (
        SERIES,
        "s = Constant<value_ints=[-9]>() k = Constant<value_ints=[-1]>() y = Slice(x, s, s, one, k)",
    ),
    "transposed_twice": (IMAGE, "a = Transpose<perm=[0,3,1,2]>(x) b = Exp(a) y = Transpose<perm=[0,1,3,2]>(b)"),
    "repeats": (
        "float[N,1,3] x",
        "r = Constant<value_ints=[1,2,2]>() a = Tile(x, r) s = Constant<value_ints=[1,2,1]>() b = Expand(x, s) "
        "c = Neg(b) d = Concat<axis=2>(a, c) y = ReduceSum<keepdims=0>(d, one)",
    ),
    "reflected": (SERIES, 'p = Constant<value_ints=[0,2,0,0,1,-1]>() y = Pad<mode="reflect">(x, p)'),
    "conv": (
        f"{IMAGE}, float[6,2,3,2] W, float[6] B",
        "y = Conv<group=2, strides=[2,1], dilations=[1,2], pads=[0,1,2,1]>(x, W, B)",
    ),
    "conv_same": (f"{IMAGE}, float[2,4,2,3] W", 'y = Conv<auto_pad="SAME_LOWER", strides=[1,2]>(x, W)'),
    "conv_to_a_point": (f"{IMAGE}, float[2,4,7,6] W, float[3,2,1,1] V", "a = Conv(x, W) b = Relu(a) y = Conv(b, V)"),
    "conv_3d": ("float[N,1,3,4,3] x, float[2,1,2,2,2] W", "y = Conv(x, W)"),
    "max_pool": (IMAGE, "a = MaxPool<kernel_shape=[3,2], strides=[3,2], pads=[1,1,1,0], ceil_mode=1>(x) y = Tanh(a)"),
    "mean_pool": (IMAGE, "y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x)"),
    "mean_pool_with_padding": (
        IMAGE,
        "y = AveragePool<kernel_shape=[2,3], strides=[2,2], pads=[0,1,0,1], count_include_pad=1, ceil_mode=1>(x)",
    ),
    "softmax": (IMAGE, "a = Softmax<axis=1>(x) b = LogSoftmax<axis=2>(x) y = Add(a, b)"),
    "reductions": (
        SERIES,
        "a = ReduceL2(x, one) b = ReduceMin(x, two) c = ReduceL1(x, one) d = ReduceSumSquare(x, two) "
        "e = ReduceMax(x, two) y = Sum(a, b, c, d, e)",
    ),
    "totals_joined": ("float[N,3] x", "a = ReduceMean(x, one) b = ReduceSum(x, one) y = Concat<axis=1>(a, b, x)"),
    "one_unit": ("float[N,1] x, float[1,2] W", "a = ReduceMax(x, one) b = Softmax(a) c = Add(a, b) y = MatMul(c, W)"),
    "arg_max": (SERIES, "a = ArgMax<axis=1>(x) b = ArgMin<axis=2>(x) c = Add(a, b) y = Cast<to=1>(c)"),
    "norms": (
        f"{IMAGE}, float[4] G, float[4] B, float[7,6] H, float[4,1,1] S",
        "a = InstanceNormalization(x, G, B) b = LayerNormalization<axis=2, epsilon=0.1>(a, H) y = PRelu(b, S)",
    ),
    "activations": (
        SERIES,
        "a = Celu<alpha=0.7>(x) b = HardSigmoid<alpha=0.3>(x) c = Erf(x) d = Softsign(x) "
        'e = Gelu<approximate="tanh">(x) '
        "f = Elu<alpha=2.0>(x) g = Sign(x) h = Ceil(x) i = Cos(x) j = Sin(x) y = Sum(a, b, c, d, e, f, g, h, i, j)",
    ),
    "signs_and_powers": (
        "float[N,3] x",
        "k = Constant<value_float=-2.0>() a = Sub(x, k) b = Neg(a) c = Abs(b) d = Pow(c, k) e = Clip(d, , half) "
        "f = Div(k, e) g = Mod<fmod=1>(x, k) h = Cast<to=7>(x) i = Cast<to=1>(h) j = Sub(g, i) y = Sub(f, j)",
    ),
    "logic": (
        "float[N,3] x, float[N,3] z",
        "a = Greater(x, z) b = LessOrEqual(x, half) c = Not(b) d = And(a, c) e = Or(d, b) "
        "f = Min(x, z) y = Where(e, f, z)",
    ),
    "einsum": (
        f"{SERIES}, float[3,2,2] W",
        'q = Einsum<equation="abc,cde->abde">(x, W) y = Einsum<equation="aecd,abcd->acbe">(q, q)',
    ),
    "rnn": (
        f"{SERIES}, float[2,2,3] W, float[2,2,2] R, float[2,4] B",
        f'{STEPS} h = RNN<hidden_size=2, direction="bidirectional", activations=["Relu","Relu"]>(t, W, R, B) '
        "y = Transpose<perm=[2,0,1,3]>(h)",
    ),
    "gru_reset_first": (
        f"{SERIES}, float[1,6,3] W, float[1,6,2] R, float[1,12] B",
        f"{STEPS} h = GRU<hidden_size=2>(t, W, R, B) y = Transpose<perm=[2,0,1,3]>(h)",
    ),
    "lstm_with_first_states": (
        "float[1,4,3] x, float[2,8,3] W, float[2,8,2] R, float[2,1,2] H, float[2,1,2] C",
        f'{STEPS} a, h, c = LSTM<hidden_size=2, direction="bidirectional">(t, W, R, , , H, C) '
        "b = Concat<axis=2>(h, c) y = Transpose<perm=[1,0,2]>(b)",
    ),
    "mean_over_any_steps": (
        "float[N,T,3] x, float[1,2,3] W, float[1,2,2] R",
        f"{STEPS} h = RNN<hidden_size=2>(t, W, R) g = Transpose<perm=[2,0,1,3]>(h) a = ReduceMean(g, one) "
        "b = ReduceSum(g, one) c = ReduceMax(g, one) y = Sum(a, b, c)",
    ),
    "reversed_first": (
        f"{SERIES}, float[1,2,3] W, float[1,2,2] R",
        f"{STEPS} s = Constant<value_ints=[-1]>() e = Constant<value_ints=[-99]>() z = Constant<value_ints=[0]>() "
        "r = Slice(t, s, e, z, s) a, h = RNN<hidden_size=2>(r, W, R) y = Transpose<perm=[1,0,2]>(h)",
    ),
}
CONSTANTS = "one = Constant<value_ints=[1]>() two = Constant<value_ints=[2]>() half = Constant<value_float=0.5>()"


def text_of(inputs, nodes, outputs="y"):
    return f'<ir_version: 9, opset_import: ["" : 20]> g ({inputs}) => ({outputs}) {{ {CONSTANTS} {nodes} }}'


def parsed(text):
    from onnx import helper, numpy_helper, parser

    model, rng = parser.parse_model(text), np.random.default_rng(0)
    for each in list(model.graph.input):
        kind = each.type.tensor_type
        shape = [dim.dim_value for dim in kind.shape.dim]
        if each.name.isupper() and all(0 < size < 100 for size in shape) and math.prod(shape) < 10_000:
            values = rng.uniform(-1, 1, shape).astype(helper.tensor_dtype_to_np_dtype(kind.elem_type or 1))
            model.graph.initializer.append(numpy_helper.from_array(values, each.name))
            model.graph.input.remove(each)
    return model
