"""A formula and its data, as the arguments of a model."""

from collections.abc import Iterable
from typing import Any

from bayesieve.models.checks import InputError, listing
from bayesieve.models.formulas import columns
from bayesieve.models.formulas.syntax import Formula, Sides
from bayesieve.models.inputs.data import has_column_names

_IN_THE_FORMULA = {
    "X": "its terms",
    "y": "its left side",
    "terms": "its terms",
    "groups": "(1 | group)",
    "covariates": "always=",
    "intercept": "0 +",
    "interactions": "a * b",
}

_BY_NAME = ("weights", "offset", "standardize_within")
"""Arguments that may name a column of the data."""


def from_formula(
    text: str, table: Any, always: str | Iterable[str], heredity: bool, options: dict[str, Any]
) -> dict[str, Any]:
    """See `bs.Model.from_formula`."""
    if not isinstance(text, str):
        raise InputError(f'The formula must be text, such as "y ~ .", not a {type(text).__name__}.')
    if not has_column_names(table) and not isinstance(table, dict):
        raise InputError("data must be a table with named columns.")
    for name in options.keys() & _IN_THE_FORMULA.keys():
        raise InputError(f"With a formula, leave out {name}=, and use {_IN_THE_FORMULA[name]}.")
    kept = (always,) if isinstance(always, str) else tuple(always or ())
    formula = Formula(text, tuple(map(str, kept)), bool(heredity))
    frame, sides = columns.as_data(table), Sides.of(text)
    named = {name: options[name] for name in _BY_NAME if isinstance(options.get(name), str)}
    if lacking := set(named.values()) - set(frame.columns):
        raise InputError(f"The data have no column {listing(sorted(lacking))}.")
    if "offset" in named:  # so that new rows bring their own
        written = f"{text} + offset(`{named.pop('offset')}`)"
        return from_formula(written, frame, kept, heredity, options | {"offset": None})
    roles = columns.Roles.of(formula, sides, [c for c in frame.columns if c not in named.values()])
    used = columns.variables([*roles.candidates, *roles.always])
    if both := used & columns.variables([sides.response]) & set(frame.columns):
        raise InputError(f"The response, {listing(sorted(both))}, is on both sides of the formula.")
    if lacking := sides.names() - set(frame.columns):
        raise InputError(f"The formula names {listing(sorted(lacking))}, which the data lack.")
    arguments = options | {name: frame[column] for name, column in named.items()}
    if not (is_used := frame.columns.isin(used)).any():
        raise InputError(f"The formula names {listing(sorted(used))}, which the data lack.")
    arguments |= {
        "X": frame.loc[:, is_used],
        "y": columns.response(sides, frame),
        "groups": columns.random_effects(sides, frame),
        "terms": formula,
    }
    if not roles.intercept:
        arguments["intercept"] = False
    if sides.offsets:
        if options.get("offset") is not None:
            raise InputError("The formula has an offset already. Leave out offset=.")
        arguments["offset"] = columns.offset(sides, frame)
    return arguments
