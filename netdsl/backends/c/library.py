"""The small functions that formulas call. A source file holds only those that it uses."""

from __future__ import annotations

import re

from netdsl.formula.evaluate import MIX_ROUNDS, MIX_SPREAD

_MIX = "\n".join(f"    h = (h ^ (h >> {shift})) * {factor:#x}u;" for shift, factor in MIX_ROUNDS)

# Each comes after those that it calls. As in libm, the `float` form of a function of doubles ends in f.
_FUNCTIONS = {
    f"{name}{f}": f"static inline {real} {name}{f}{definition}"
    for real, f in (("float", "f"), ("double", ""))
    for name, definition in {
        "smaller": f"({real} a, {real} b) {{ return a < b ? a : b; }}",
        "larger": f"({real} a, {real} b) {{ return a > b ? a : b; }}",
        "sigmoid": f"({real} x) {{ return 1 / (1 + exp{f}(-x)); }}",
        "uniform": f"(int32_t hash) {{ return ({real})((uint32_t)hash >> 8) / 16777216; }}",
    }.items()
} | {
    "min32": "static inline int32_t min32(int32_t a, int32_t b) { return a < b ? a : b; }",
    "max32": "static inline int32_t max32(int32_t a, int32_t b) { return a > b ? a : b; }",
    "mul_shift": """\
static inline int32_t mul_shift(int32_t a, int32_t b, int count)
{
    return (int32_t)((int64_t)a * b >> count);
}""",
    "mix": f"""\
/* Random numbers are hashes of counters, so they are the same as in netdsl. */
static inline int32_t mix(int32_t a, int32_t b)
{{
    uint32_t h = (uint32_t)a ^ ((uint32_t)b * {MIX_SPREAD:#x}u);
{_MIX}
    return (int32_t)(h ^ (h >> 16));
}}""",
    "below": """\
static inline int32_t below(int32_t hash, int32_t count)
{
    return (int32_t)(((uint64_t)(uint32_t)hash * (uint32_t)count) >> 32);
}""",
    "pick": """\
typedef union { float value; uint32_t bits; } float_bits;

/* condition ? a : b, in a form that compilers do not turn into a branch. */
static inline float pick(int condition, float a, float b)
{
    const uint32_t mask = 0 - (uint32_t)condition;
    float_bits x, y;
    x.value = a;
    y.value = b;
    x.bits = (x.bits & mask) | (y.bits & ~mask);
    return x.value;
}""",
    "exp_plus": """\
/* exp(x) + c, good to a few units in the last place, with x held within +-88. A loop that calls expf
 * cannot be vectorised. Here x = n log(2) + r, and exp(x) is 2^n times a short series in r. */
static inline float exp_plus(float x, float c)
{
    float_bits power;
    x = pick(fabsf(x) > 88.0f, copysignf(88.0f, x), x);
    power.value = x * 1.44269504f + 12583039.0f; /* rounds, leaving n + 127 in the lowest bits */
    const float n = (float)((int32_t)(power.bits & 255) - 127);
    const float r = x - n * 0.693359375f + n * 2.12194440e-4f, r2 = r * r;
    const float tail = (0.5f + r * 0.16666667f) + r2 * (0.041666667f + r * 0.0083572f + r2 * 0.0013933f);
    power.bits <<= 23;
    return (power.value + c) + power.value * (r + r2 * tail);
}""",
    "row_min": "static inline float row_min(float a, float b) { return pick(a < b, a, b); }",
    "row_max": "static inline float row_max(float a, float b) { return pick(a > b, a, b); }",
    "row_exp": "static inline float row_exp(float x) { return pick(x > 88.0f, INFINITY, exp_plus(x, 0.0f)); }",
    "row_sigmoid": "static inline float row_sigmoid(float x) { return 1.0f / exp_plus(-x, 1.0f); }",
    "row_tanh": """\
static inline float row_tanh(float x)
{
    const float grown = exp_plus(x + x, -1.0f);
    return grown / (grown + 2.0f);
}""",
    "quick_tanh": """\
/* tanhf takes several times as long as expf. Near zero, where the quotient would lose digits, a series serves. */
static inline float quick_tanh(float x)
{
    const float square = x * x;
    if (square < 0.01f)
        return x + x * square * (square * (2.0f / 15) - 1.0f / 3);
    return 1.0f - 2.0f / (expf(x + x) + 1.0f);
}""",
}


def function(op: str, real: str, in_row: bool = False) -> str:
    """The name of the function for an operation on reals: in a loop that can be vectorised, or on one value."""
    if real == "float" and in_row and op in ("min", "max", "exp", "sigmoid", "tanh"):
        return f"row_{op}"
    if real == "float" and op == "tanh":
        return "quick_tanh"
    return {"min": "smaller", "max": "larger", "abs": "fabs"}.get(op, op) + "f" * (real == "float")


def definitions(code: str) -> list[str]:
    """The functions that some code needs, directly or through one another."""
    needed: list[str] = []
    for name, text in reversed(_FUNCTIONS.items()):
        if re.search(rf"\b{name}\(", "\n".join([code, *needed])):
            needed.insert(0, text)
    return needed


MOST_ON_AVR = 64_000  # bytes of constants. Addresses have 16 bits, so a larger chip would read the wrong weights.
# How an AVR reads each type from its flash, which is a separate memory that plain pointers do not reach.
_FROM_FLASH = {
    "ROM_I8": "((int8_t)pgm_read_byte(&(x)))",
    "ROM_I16": "((int16_t)pgm_read_word(&(x)))",
    "ROM_I32": "((int32_t)pgm_read_dword(&(x)))",
    "ROM_U8": "pgm_read_byte(&(x))",
    "ROM_U16": "pgm_read_word(&(x))",
    "ROM_FLOAT": "pgm_read_float(&(x))",
    "ROM_DOUBLE": "__extension__({ double value_; memcpy_P(&value_, &(x), sizeof value_); value_; })",
}


def from_flash(type: str, element: str) -> str:
    """How to read an element of a constant array."""
    return f"ROM_{type.removesuffix('_t').replace('int', 'i').upper()}({element})"


def flash_macros(code: str, size: int) -> str:
    """The definitions of `IN_FLASH`, and of those macros that some code uses to read its `size` bytes of constants."""
    refusal = f"{size:,} bytes of weights, over an AVR's limit of {MOST_ON_AVR:,}: use fewer, or export with --integer"
    used = [name for name in _FROM_FLASH if f"{name}(" in code]
    lines = [
        "/* An AVR would copy ordinary constants into its RAM. */",
        "#ifdef __AVR__",
        *[f'#error "{refusal}"'] * (size > MOST_ON_AVR),
        "#include <avr/pgmspace.h>",
        "#define IN_FLASH PROGMEM",
        *(f"#define {name}(x) {_FROM_FLASH[name]}" for name in used),
        "#else",
        "#define IN_FLASH",
        *(f"#define {name}(x) (x)" for name in used),
        "#endif",
    ]
    return "\n".join(lines)


SPEED_MACROS = """\
/* On ARM, loops are unrolled. Define NETDSL_SMALL to save the flash that this takes. */
#if defined(__arm__) && defined(__GNUC__) && !defined(NETDSL_SMALL)
#define FOR_SPEED
#define NOT_INLINED __attribute__((noinline))
#else
#define NOT_INLINED
#endif
#if defined(FOR_SPEED) && (__GNUC__ >= 8 || defined(__clang__))
#define UNROLLED _Pragma("GCC unroll 4")
#else
#define UNROLLED
#endif"""
