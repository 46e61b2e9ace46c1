"""A formula, taken apart. `formulaic` expands its operators; nothing in it is evaluated here."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from bayesieve.models.checks import InputError

QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'""")
"""A name in backticks, or a string."""

_GROUP = "_random_effect"
"""The call that stands in for a random effect, which `formulaic` does not know."""


@dataclass(frozen=True)
class Formula:
    """What `Model.from_formula` was given. As `terms=`, it says how X is coded."""

    text: str
    always: tuple[str, ...] = ()
    heredity: bool = True


class Part(NamedTuple):
    """One of the things that a term multiplies."""

    text: str
    is_name: bool  # a column's name as it stands, and not an expression


type Product = tuple[Part, ...]


class Group(NamedTuple):
    """(1 + slopes | labels)."""

    slopes: tuple[Product, ...]
    labels: Product


@dataclass(frozen=True)
class Sides:
    """All of a formula but its candidates, which `fixed` expands for the columns at hand."""

    response: tuple[Part, ...]
    groups: tuple[Group, ...]
    offsets: tuple[Part, ...]
    right: str  # with a call in place of each random effect

    @classmethod
    def of(cls, formula: str) -> Sides:
        """Refuses text that is not a formula."""
        if len(sides := _split(_with_powers(formula), "~")) != 2 or not all(map(str.strip, sides)):
            raise InputError(f'A formula has the form "y ~ a + b", unlike {formula!r}.')
        left, right = sides
        if survival := re.fullmatch(r"\s*Surv\((.*)\)\s*", left, re.S):
            if len(arguments := _split(survival[1], ",")) != 2:
                raise InputError("Surv takes a time and an event, as in Surv(time, event).")
            left = " + ".join(f"I({argument})" for argument in arguments)
        response = [product for product in products(left) if product]
        if not response or max(map(len, response)) > 1:
            raise InputError(f"{left.strip()!r} is not a response. Put arithmetic inside I().")
        right, groups = _without_groups(right)
        offsets = [product for product in products(right) if any(map(_is_special, product))]
        if any(len(product) > 1 for product in offsets):
            raise InputError("An offset or a random effect cannot be part of an interaction.")
        parts = tuple(part for (part,) in offsets if not part.text.startswith(_GROUP))
        return cls(tuple(part for (part,) in response), tuple(groups), parts, right)

    def fixed(self, available: Sequence[str]) -> tuple[bool, list[Product]]:
        """Whether there is an intercept; and the terms, with `available` in place of a dot."""
        found = [one for one in products(self.right, available) if not any(map(_is_special, one))]
        return () in found, [product for product in found if product]

    def names(self) -> set[str]:
        """The plain names on the right side, those that it takes away included."""
        tokens = _parser().get_tokens(self.right, context={})
        return {token.token for token in tokens if token.kind.value == "name"}


def name_of(product: Product) -> str:
    """A term's name in results."""
    return ":".join(part.text for part in product)


def products(text: str, available: Sequence[str] = ()) -> list[Product]:
    """The terms of one side of a formula. The intercept is the empty product."""
    from formulaic.errors import FormulaicError

    if len(_split(text, "~")) > 1:
        raise InputError(f"{text.strip()!r} must be terms alone, without a ~.")
    context = {"__formulaic_variables_available__": available}
    try:
        terms = _parser().get_terms(_with_powers(text), context=context).root
    except (FormulaicError, SyntaxError, TypeError, ValueError, StopIteration) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {text.strip()!r} as part of a formula: {reason}") from None
    return [_product(term.factors) for term in terms]


def _parser() -> Any:
    """For one side. Given both, `formulaic` would evaluate parts of the left one."""
    from formulaic.parser import DefaultFormulaParser

    return DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)


def _with_powers(text: str) -> str:
    """Inside a call, Python would read R's power as another operator, of another precedence."""
    return "**".join(_split(text, "^", nested=True))


def _product(factors: Iterable[Any]) -> Product:
    parts = []
    for factor in factors:
        if factor.eval_method.value != "literal":
            parts.append(Part(factor.expr, factor.eval_method.value == "lookup"))
        elif factor.expr != "1":
            raise InputError(f"A formula cannot scale a term by {factor.expr}. Do it inside I().")
    return tuple(parts)


def _is_special(part: Part) -> bool:
    return not part.is_name and part.text.startswith(("offset(", f"{_GROUP}("))


def _depths(text: str) -> list[int]:
    """How deep in brackets each character lies, an outermost bracket counting as outside.

    It is -1 inside quotes.
    """
    quoted = {at for match in QUOTED.finditer(text) for at in range(*match.span())}
    depths, depth = [], 0
    for at, character in enumerate(text):
        depth -= at not in quoted and character in ")]}"
        depths.append(-1 if at in quoted else depth)
        depth += at not in quoted and character in "([{"
    if depth:
        raise InputError(f"The brackets of {text.strip()!r} do not match.")
    return depths


def _split(text: str, sign: str, nested: bool = False) -> list[str]:
    """At each sign outside quotes; and outside brackets, unless `nested`."""
    places = [
        at
        for at, depth in enumerate(_depths(text))
        if text[at] == sign and (depth == 0 or (nested and depth > 0))
    ]
    return [
        text[start + 1 : end] for start, end in zip([-1, *places], [*places, None], strict=True)
    ]


def _without_groups(text: str) -> tuple[str, list[Group]]:
    """The text with a call in place of each (... | ...), and the random effects."""
    depths, groups, pieces, done = _depths(text), [], [], 0
    edges = [at for at, depth in enumerate(depths) if depth == 0 and text[at] in "()"]
    for start, end in zip(edges[::2], edges[1::2], strict=False):
        is_call = start > 0 and (text[start - 1].isalnum() or text[start - 1] == "_")
        if not is_call and len(sides := _split(text[start + 1 : end], "|")) > 1:
            groups += _groups(text[start : end + 1], sides)
            pieces += [text[done:start], f"{_GROUP}({start})"]
            done = end + 1
    rest = "".join([*pieces, text[done:]])
    if len(_split(rest, "|")) > 1:
        raise InputError("A random effect needs its own brackets, as in y ~ x + (1 | group).")
    return rest, groups


def _groups(whole: str, sides: list[str]) -> list[Group]:
    """One for each level of nesting, as in (1 | school/class)."""
    slopes = products(sides[0])
    if len(sides) > 2 or () not in slopes:
        raise InputError(
            f"In {whole}, the slopes must go with an intercept with which they may be correlated. "
            "Write (1 + x | group)."
        )
    labels = [product for product in products(sides[1]) if product]
    if not labels or not all(part.is_name for product in labels for part in product):
        raise InputError(f"In {whole}, the groups must be given by the names of columns.")
    return [Group(tuple(filter(None, slopes)), product) for product in labels]
