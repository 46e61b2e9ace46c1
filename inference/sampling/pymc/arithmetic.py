"""Lines of code for scalar operations, each with its first two derivatives in η.

Every value is a float, and truth is 1. The values define the posterior. The derivatives only
shape proposals, so an operation without a rule here gets them by finite differences.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from bayesieve.inference.sampling.pymc.dependence import Unsupported

_ZERO = "0.0"

_RELATIVE_STEP, _LEAST_SIZE = 1e-4, 1e-2
"""A finite difference moves an operand by this share of its size. It balances the two errors."""

_MOST_LINES = 20_000
"""Beyond this, compiling would take minutes."""

_TWO_OVER_ROOT_PI = "1.1283791670955126"

# The value v of x, then its derivative f, then its second derivative. None leaves v to PyTensor.
_SMOOTH: dict[str, tuple[str | None, str, str]] = {
    "Neg": ("-{x}", "-1.0", _ZERO),
    "Abs": ("abs({x})", "select({x} < 0, -1.0, 1.0)", _ZERO),
    "Sqr": ("{x} * {x}", "2 * {x}", "2.0"),
    "Sqrt": ("math.sqrt({x})", "0.5 / {v}", "-0.5 * {f} / {x}"),
    "Reciprocal": ("1 / {x}", "-{v} * {v}", "-2 * {f} * {v}"),
    "Exp": ("math.exp({x})", "{v}", "{v}"),
    "Expm1": ("math.expm1({x})", "{v} + 1", "{f}"),
    "Log": ("math.log({x})", "1 / {x}", "-{f} * {f}"),
    "Log1p": ("math.log1p({x})", "1 / (1 + {x})", "-{f} * {f}"),
    "Log1mexp": (None, "-1 / math.expm1(-{x})", "{f} * (1 - {f})"),
    "Sigmoid": ("1 / (1 + math.exp(-{x}))", "{v} * (1 - {v})", "{f} * (1 - 2 * {v})"),
    "Softplus": (
        "select({x} > 0, {x}, 0.0) + math.log1p(math.exp(-abs({x})))",
        "select({x} > 0, 1.0, math.exp(-abs({x}))) / (1 + math.exp(-abs({x})))",
        "{f} * (1 - {f})",
    ),
    "Tanh": ("math.tanh({x})", "1 - {v} * {v}", "-2 * {v} * {f}"),
    "Erf": ("math.erf({x})", _TWO_OVER_ROOT_PI + " * math.exp(-{x} * {x})", "-2 * {x} * {f}"),
    "Erfc": ("math.erfc({x})", _TWO_OVER_ROOT_PI + " * -math.exp(-{x} * {x})", "-2 * {x} * {f}"),
    "Erfcx": (None, "2 * {x} * {v} - " + _TWO_OVER_ROOT_PI, "2 * ({v} + {x} * {f})"),
}

_TESTS = {
    "LT": "{} < {}",
    "LE": "{} <= {}",
    "GT": "{} > {}",
    "GE": "{} >= {}",
    "EQ": "{} == {}",
    "NEQ": "{} != {}",
    "IsNan": "math.isnan({})",
    "IsInf": "math.isinf({})",
}
_LOGIC = {"AND": "{} * {}", "OR": "max({}, {})", "XOR": "abs({} - {})", "Invert": "1 - {}"}


class Jet(NamedTuple):
    """The names of a value and of its two derivatives."""

    value: str
    first: str = _ZERO
    second: str = _ZERO


class Writer:
    """Collects straight-line code, and the operations whose functions PyTensor must supply."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.borrowed: list[tuple[Any, tuple[str, ...]]] = []  # operation, its operands' dtypes

    def let(self, expression: str) -> str:
        """A name for the expression."""
        if expression == _ZERO or expression.isidentifier():
            return expression
        if len(self.lines) > _MOST_LINES:
            raise Unsupported(f"the likelihood of a row takes over {_MOST_LINES:,} operations")
        self.lines.append(f"v{len(self.lines)} = {expression}")
        return f"v{len(self.lines) - 1}"

    def add(self, *operands: Jet) -> Jet:
        """Their sum."""
        return Jet(*(self._sum(*([x] for x in parts)) for parts in zip(*operands, strict=True)))

    def apply(self, op: Any, operands: Sequence[Jet], dtypes: tuple[str, ...]) -> Jet:
        """One of PyTensor's scalar operations."""
        name = type(op).__name__ if type(op).__module__.startswith("pytensor.") else ""
        x, y, values = operands[0], operands[-1], [operand.value for operand in operands]
        if name in _SMOOTH:
            return self._smooth(
                name, x, None if _SMOOTH[name][0] else self._call(op, values, dtypes)
            )
        if name in _TESTS:
            return Jet(self.let(f"select({_TESTS[name].format(*values)}, 1.0, 0.0)"))
        if name in _LOGIC and set(dtypes) == {"bool"}:
            return Jet(self.let(_LOGIC[name].format(*values)))
        match name:
            case "Add":
                return self.add(*operands)
            case "Sub":
                return self.add(x, self._smooth("Neg", y))
            case "Mul":
                return reduce(self._multiply, operands)
            case "TrueDiv":
                return self._divide(x, y)
            case "Pow" if y.first == _ZERO:
                return self._power(x, y.value)
            case "Switch":
                return self._select(f"{x.value} != 0", operands[1], y)
            case "Maximum" | "Minimum":
                order = ">" if name == "Maximum" else "<"
                return reduce(lambda a, b: self._extreme(order, a, b), operands)
            case "Identity":
                return x
            case "Cast" if op.o_type.dtype == "float64":
                return x
        return self._by_differences(op, operands, dtypes)

    def _sum(self, *products: Sequence[str]) -> str:
        kept = [" * ".join(factors) for factors in products if _ZERO not in factors]
        return self.let(" + ".join(kept) or _ZERO)

    def _smooth(self, name: str, x: Jet, value: str | None = None) -> Jet:
        formula, slope, bend = _SMOOTH[name]
        v = value or self.let(str(formula).format(x=x.value))
        if x.first == _ZERO:
            return Jet(v)
        f = self.let(slope.format(x=x.value, v=v))
        return self._chained(x, v, f, self.let(bend.format(x=x.value, v=v, f=f)))

    def _power(self, x: Jet, exponent: str) -> Jet:
        v = self.let(f"{x.value} ** {exponent}")
        f = self.let(f"{exponent} * {v} / {x.value}")
        return self._chained(x, v, f, self.let(f"({exponent} - 1) * {f} / {x.value}"))

    def _chained(self, x: Jet, v: str, f: str, bend: str) -> Jet:
        """A function of x, from its value and its two derivatives in x."""
        return Jet(v, self._sum([f, x.first]), self._sum([f, x.second], [bend, x.first, x.first]))

    def _multiply(self, a: Jet, b: Jet) -> Jet:
        return Jet(
            self.let(f"{a.value} * {b.value}"),
            self._sum([a.first, b.value], [a.value, b.first]),
            self._sum([a.second, b.value], ["2", a.first, b.first], [a.value, b.second]),
        )

    def _divide(self, a: Jet, b: Jet) -> Jet:
        v, over = self.let(f"{a.value} / {b.value}"), self.let(f"1 / {b.value}")
        first = self._sum([a.first, over], [f"-{v}", b.first, over])
        second = self._sum([a.second], ["-2", first, b.first], [f"-{v}", b.second])
        return Jet(v, first, self._sum([second, over]))

    def _select(self, condition: str, a: Jet, b: Jet) -> Jet:
        test, pairs = self.let(condition), zip(a, b, strict=True)
        return Jet(*(x if x == y else self.let(f"select({test}, {x}, {y})") for x, y in pairs))

    def _extreme(self, order: str, a: Jet, b: Jet) -> Jet:
        """The larger or the smaller; NaN if either is."""
        return self._select(f"({a.value} {order} {b.value}) | math.isnan({a.value})", a, b)

    def _call(self, op: Any, values: Sequence[str], dtypes: tuple[str, ...]) -> str:
        if (op, dtypes) not in self.borrowed:
            self.borrowed.append((op, dtypes))
        typed = ", ".join(f"np.{dtype}({x})" for x, dtype in zip(values, dtypes, strict=True))
        typed = typed.replace("np.bool(", "np.bool_(")
        return self.let(f"np.float64(borrowed{self.borrowed.index((op, dtypes))}({typed}))")

    def _by_differences(self, op: Any, operands: Sequence[Jet], dtypes: tuple[str, ...]) -> Jet:
        v = self._call(op, [x.value for x in operands], dtypes)
        speeds = [
            f"abs({x.first}) / (abs({x.value}) + {_LEAST_SIZE})"
            for x in operands
            if x.first != _ZERO
        ]
        if not speeds:
            return Jet(v)
        h = self.let(f"{_RELATIVE_STEP} / ({' + '.join(speeds)} + {_RELATIVE_STEP})")

        def at(step: str) -> str:
            moved = [
                self._sum([x.value], [step, x.first], ["0.5", h, h, x.second]) for x in operands
            ]
            return self._call(op, moved, dtypes)

        up, down = at(h), at(f"-{h}")
        first = self.let(f"({up} - {down}) / (2 * {h})")
        return Jet(v, first, self.let(f"({up} - 2 * {v} + {down}) / ({h} * {h})"))
