"""Random effects: what the user asks for, and the checked factors that the engines read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.models.checks import Floats, InputError, Ints, listing, positive_number
from bayesieve.models.inputs import data
from bayesieve.models.inputs.labels import Levels

MAX_TERMS = 2_000
"""The most slopes, or columns of Z, in one random effect."""

_LARGEST_TERM = 1e6
"""A slope or a column of Z beyond this is far outside the scale of any prior on its variance."""


@dataclass(frozen=True, eq=False)
class RandomEffect:
    """One random-effect factor, for when a plain `groups=` is not enough.

    Parameters
    ----------
    groups
        Each sample's level. With several columns a level is a combination of them, which nests
        the later columns in the earlier ones.
    slopes
        Columns whose coefficient varies by level, beside the intercept. They are used as given.
    Z
        A design matrix of your own, in place of `groups` and `slopes`.
    variance_prior
        (shape, scale): all of the factor's effects share one inverse-gamma variance. The default
        without `slopes` is the model's `variance_prior`.
    covariance_prior
        (degrees of freedom, scale): each level's t effects have a full inverse-Wishart
        covariance; scale is a number or a t by t matrix. The default with `slopes` gives each
        variance the model's `variance_prior`.
    name
        The label in results.

    Examples
    --------
    >>> X, y, study = bs.datasets.breast_er()
    >>> by_study = bs.RandomEffect(study, slopes=X[["ESR1"]])
    >>> bs.ProbitMixed(X.iloc[:, :50], y, groups=by_study).factors[0].terms
    ('intercept', 'ESR1')
    """

    groups: Any = None
    slopes: Any = None
    Z: Any = None
    variance_prior: tuple[float, float] | None = None
    covariance_prior: tuple[float, Any] | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if self.Z is not None and (self.groups is not None or self.slopes is not None):
            raise InputError("Give a RandomEffect either Z, or groups and slopes, not both.")
        if self.variance_prior is not None and self.covariance_prior is not None:
            raise InputError("Give a RandomEffect variance_prior or covariance_prior, not both.")

    def aligned(self, rows: pd.Index, by_label: bool = True) -> RandomEffect:
        """A checked private copy whose tables are frames in the order of `rows`."""
        checked: dict[str, Any] = {}
        for part, check in (
            ("groups", data.complete),
            ("slopes", data.measurements),
            ("Z", data.measurements),
        ):
            if (table := getattr(self, part)) is not None:
                checked[part] = check(part, data.aligned(part, table, rows, by_label)).copy()
        return replace(self, **checked)

    def take(self, rows: Ints) -> RandomEffect:
        """These rows, by position, of an aligned effect."""
        parts = [part for part in ("groups", "slopes", "Z") if getattr(self, part) is not None]
        return replace(self, **{part: getattr(self, part).iloc[rows] for part in parts})


@dataclass(frozen=True, eq=False)
class Factor:
    """Row i gains design[i] · U[codes[i]], where each level's U is N(0, A).

    A is σ²I with σ² ~ InverseGamma(`variance_prior`), or InverseWishart(`covariance_prior`):
    exactly one of the two is set. In the linear model A is in units of the noise variance.
    """

    name: str
    levels: tuple[str, ...]
    terms: tuple[str, ...]
    codes: Ints  # (n,); in new data, -1 for a level not seen in training
    design: Floats  # (n, terms)
    variance_prior: tuple[float, float] | None
    covariance_prior: tuple[float, Floats] | None

    @property
    def size(self) -> int:
        """The number of effects."""
        return len(self.levels) * len(self.terms)

    @property
    def key(self) -> str:
        """The name as part of a variable's name, where PyMC and netCDF give / and :: a meaning."""
        return self.name.replace("/", "_").replace(":", "_")

    @property
    def effects_name(self) -> str:
        """The name of U in PyMC and ArviZ."""
        return f"U_{self.key}"

    @property
    def covariance_name(self) -> str:
        """The name of A in PyMC and ArviZ."""
        kind = "variance" if self.covariance_prior is None else "covariance"
        return f"{kind}_{self.key}"

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of U: levels by terms, or levels alone for a plain random intercept."""
        plain = self.terms == ("intercept",) and self.covariance_prior is None
        return (len(self.levels),) if plain else (len(self.levels), len(self.terms))

    @property
    def wishart(self) -> tuple[float, Floats]:
        """Its prior as an inverse-Wishart, of which an inverse-gamma is the 1 by 1 case."""
        if self.covariance_prior is not None:
            return self.covariance_prior
        shape, scale = np.array(self.variance_prior)
        return 2 * shape, np.array([[2 * scale]])

    def dense(self) -> Floats:
        """Baragatti's Z: (n, levels × terms), level by level."""
        member = self.codes[:, None] == np.arange(len(self.levels))
        return np.reshape(member[:, :, None] * self.design[:, None, :], (len(self.codes), -1))


def _is_several(groups: Any) -> bool:
    kinds = RandomEffect | pd.Series | pd.DataFrame | np.ndarray
    return isinstance(groups, list | tuple) and all(isinstance(item, kinds) for item in groups)


def tables(groups: Any) -> list[Any]:
    """Every table inside any form of `groups=`."""
    if _is_several(groups):
        return [table for item in groups for table in tables(item)]
    if isinstance(groups, RandomEffect):
        return [groups.groups, groups.slopes, groups.Z]
    return [groups]


def as_effects(groups: Any, rows: pd.Index, by_label: bool = True) -> tuple[RandomEffect, ...]:
    """Any form of `groups=` as aligned effects. Each column of a table is one factor."""
    if groups is None:
        return ()
    if isinstance(groups, RandomEffect):
        return (groups.aligned(rows, by_label),)
    if _is_several(groups):
        return tuple(effect for item in groups for effect in as_effects(item, rows, by_label))
    if pd.api.types.is_scalar(groups):
        raise InputError(f"groups must hold one label per row, not the single value {groups!r}.")
    table = data.aligned("groups", groups, rows, by_label)
    return tuple(RandomEffect(table[[column]]).aligned(rows) for column in table.columns)


def factors(effects: tuple[RandomEffect, ...], default: tuple[float, float]) -> tuple[Factor, ...]:
    """The training factors of aligned effects."""
    built: list[Factor] = []
    for effect in effects:
        if effect.groups is None and effect.Z is None:
            raise InputError("A RandomEffect needs groups or Z.")
        design = _design(effect)
        if not design.shape[1]:
            raise InputError("Z has no columns.")
        if (largest := design.abs().max()).max() > _LARGEST_TERM:
            raise InputError(
                f"The random effect's term {largest.idxmax()!r} reaches {largest.max():.3g}, far "
                "outside the scale of its prior. Standardise it."
            )
        if design.shape[1] > MAX_TERMS:
            raise InputError(
                f"A random effect has {design.shape[1]:,} terms; the limit is {MAX_TERMS:,}."
            )
        labels = _labels(effect, effect, len(design))
        levels, codes = np.unique(labels, return_inverse=True)
        name = _name(effect)
        if len(levels) > len(labels) / 2 and _fractional(effect.groups):
            raise InputError(
                f"{name!r} holds measurements, not group labels. Pass it as covariates."
            )
        if name in (earlier.name for earlier in built):
            name = f"{name}_{len(built) + 1}"
        terms = tuple(map(str, design.columns))
        variance_prior, covariance_prior = _priors(effect, len(terms), default)
        factor = Factor(
            name=name,
            levels=tuple(levels.tolist()),
            terms=terms,
            codes=codes,
            design=design.to_numpy(),
            variance_prior=variance_prior,
            covariance_prior=covariance_prior,
        )
        built.append(factor)
    return tuple(built)


def in_training_order(
    trained: tuple[Factor, ...], effects: tuple[RandomEffect, ...]
) -> tuple[RandomEffect, ...]:
    """The effects of new rows, matched to the factors by name if possible, else by position."""
    if effects and len(effects) != len(trained):
        raise InputError(
            f"groups has {len(effects)} factors, but the model was fitted with {len(trained)}."
        )
    by_name = {_nested_names(_name(effect)): effect for effect in effects}
    if all(_nested_names(factor.name) in by_name for factor in trained):
        return tuple(_in_order(by_name[_nested_names(f.name)], f.name.split(":")) for f in trained)
    return effects


def on_new_rows(
    trained: tuple[Factor, ...],
    trained_effects: tuple[RandomEffect, ...],
    effects: tuple[RandomEffect, ...],
    n: int,
) -> tuple[Factor, ...]:
    """The trained factors on new rows. Without effects, every row is of a new level."""
    effects = effects or (RandomEffect(),) * len(trained)
    built = []
    for factor, known, effect in zip(trained, trained_effects, effects, strict=True):
        design = _design(effect, n).rename(columns=str)
        if not set(factor.terms) <= set(design.columns):
            raise InputError(
                f"The random effect {factor.name!r} has the terms {listing(factor.terms)}. "
                "Pass their values for the new rows in groups=bs.RandomEffect(...)."
            )
        if effect.groups is None and effect.Z is None:
            codes = np.full(n, -1)
        else:
            codes = pd.Index(factor.levels).get_indexer(_labels(effect, known, n))
        built.append(replace(factor, codes=codes, design=design[list(factor.terms)].to_numpy()))
    return tuple(built)


def _fractional(groups: pd.DataFrame | None) -> bool:
    return groups is not None and bool((groups.select_dtypes("float") % 1).to_numpy().any())


def _nested_names(name: str) -> frozenset[str]:
    return frozenset(name.split(":"))


def _in_order(effect: RandomEffect, columns: list[str]) -> RandomEffect:
    """A nested effect with its columns in the training order, which makes the levels' names."""
    nested = effect.groups is not None and set(effect.groups.columns) == set(columns)
    return replace(effect, groups=effect.groups[columns]) if nested else effect


def _name(effect: RandomEffect) -> str:
    if effect.name or effect.groups is None:
        return effect.name or "Z"
    named = [column for column in effect.groups.columns if isinstance(column, str)]
    return ":".join(named) or "group"


def _design(effect: RandomEffect, n: int = 0) -> pd.DataFrame:
    if effect.Z is not None:
        return pd.DataFrame(effect.Z)
    if effect.slopes is None:
        return pd.DataFrame({"intercept": np.ones(n or len(effect.groups))})
    if "intercept" in effect.slopes:
        raise InputError("slopes has a column named 'intercept', which every level has already.")
    return pd.DataFrame({"intercept": 1.0, **effect.slopes})


def _labels(effect: RandomEffect, trained: RandomEffect, n: int) -> Any:
    """Each row's level, named as in training."""
    if effect.groups is None or trained.groups is None:
        return np.full(n, "all")
    width = trained.groups.shape[1]
    if effect.groups.shape[1] != width:
        raise InputError(
            f"The levels of {_name(trained)!r} are made of {width} columns, but the new groups "
            f"have {effect.groups.shape[1]}. Pass them in the form used for training."
        )
    columns = [
        Levels(trained.groups.iloc[:, at]).name_each(effect.groups.iloc[:, at], _name(trained))
        for at in range(width)
    ]
    colon = "\\:" if width > 1 else ":"  # so that no two combinations join alike
    rows = zip(*columns, strict=True)
    return np.array([":".join(name.replace(":", colon) for name in row) for row in rows])


def positive_pair(name: str, pair: Any) -> tuple[float, float]:
    """The shape and scale of an inverse-gamma prior."""
    if np.shape(pair) != (2,):
        raise InputError(f"{name} must be a pair (shape, scale), not {pair!r}.")
    return positive_number(f"{name}'s shape", pair[0]), positive_number(f"{name}'s scale", pair[1])


def _priors(
    effect: RandomEffect, terms: int, default: tuple[float, float]
) -> tuple[tuple[float, float] | None, tuple[float, Floats] | None]:
    wishart = effect.covariance_prior
    if wishart is None:
        if effect.variance_prior is not None or effect.slopes is None:
            return positive_pair("variance_prior", effect.variance_prior or default), None
        wishart = (2 * default[0] + terms - 1, 2 * default[1])
    if not isinstance(wishart, tuple | list) or len(wishart) != 2:
        raise InputError(
            f"covariance_prior must be a pair (degrees of freedom, scale), not {wishart!r}."
        )
    freedom = positive_number("The degrees of freedom", wishart[0])
    scale = np.array(wishart[1], float)
    if scale.ndim == 0:
        scale = scale * np.eye(terms)
    symmetric = scale.shape == (terms, terms) and np.allclose(scale, scale.T)
    if freedom <= terms - 1 or not symmetric or np.linalg.eigvalsh(scale)[0] <= 0:
        raise InputError(
            f"covariance_prior needs more than {terms - 1} degrees of freedom, and a positive "
            f"number or a positive definite {terms} by {terms} matrix as its scale."
        )
    return None, (freedom, scale)
