"""The families of likelihoods, one to a file, and the names by which users ask for them."""

import pandas as pd

from bayesieve.models.checks import one_of
from bayesieve.models.families import gaussian, logit, probit
from bayesieve.models.families.base import Family

_BUILT_IN = (gaussian.Gaussian(), probit.Probit(), logit.Logit())

FAMILIES: dict[str, Family] = {family.name: family for family in _BUILT_IN}


def as_family(family: str | Family) -> Family:
    """The family of this name."""
    if isinstance(family, Family):
        return family
    one_of("family", family, FAMILIES)
    return FAMILIES[family]


def suggested(y: pd.Series, has_positive: bool) -> Family:
    """For when the user names none: the two papers' models."""
    return probit.Probit() if has_positive or y.nunique() == 2 else gaussian.Gaussian()
