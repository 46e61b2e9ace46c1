"""The families of likelihoods, one to a file, and the names by which users ask for them."""

import pandas as pd

from bayesieve.models.checks import one_of
from bayesieve.models.families import (
    cox,
    gaussian,
    logit,
    negative_binomial,
    ordinal,
    poisson,
    probit,
    student,
)
from bayesieve.models.families.base import Family

_BUILT_IN = (
    gaussian.Gaussian(),
    probit.Probit(),
    logit.Logit(),
    poisson.Poisson(),
    negative_binomial.NegativeBinomial(),
    student.Student(),
    ordinal.Ordinal(),
    cox.Cox(),
)

FAMILIES: dict[str, Family] = {family.name: family for family in _BUILT_IN}


def as_family(family: str | Family) -> Family:
    """The family of this name."""
    if isinstance(family, Family):
        return family
    one_of("family", family, FAMILIES)
    return FAMILIES[family]


def suggested(y: pd.Series | pd.DataFrame, has_positive: bool) -> Family:
    """For when the user names none: the two papers' models, unless y's form calls for another."""
    if isinstance(y, pd.DataFrame):
        return cox.Cox()
    if isinstance(y.dtype, pd.CategoricalDtype) and y.cat.ordered and y.nunique() > 2:
        return ordinal.Ordinal()
    return probit.Probit() if has_positive or y.nunique() == 2 else gaussian.Gaussian()
