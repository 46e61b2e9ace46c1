"""Baragatti's probit mixed model."""

from typing import Any

import numpy as np
import pandas as pd

from bayesieve.models.base import Knowledge, Regression
from bayesieve.models.checks import Floats, InputError, listing, positive_number
from bayesieve.models.labels import Levels
from bayesieve.models.priors import Prior


class ProbitMixed(Regression):
    """Variable selection for a binary response, with random effects.

    ::

        y = [L > 0]
        L ~ N(α + Wδ + X̃γ β + ZU, I)
        β ~ N(0, g (X̃γ'X̃γ)⁻¹)              the slides' c is g
        U ~ N(0, σ²I),  σ² ~ InverseGamma    or an inverse-Wishart covariance, per factor
        α, δ ~ N(0, intercept_sd²)           δ per standard deviation of W

    X̃ is X with the intercept and W projected out. `to_pymc` gives these lines as a PyMC model.

    Parameters
    ----------
    X
        The candidate columns: a pandas, Polars or AnnData table, or an array.
    y
        The response: 0 and 1, booleans, or two labels with `positive`. A Series is matched to X
        by row label.
    groups
        Labels for a random intercept, a table of several, or `RandomEffect`s.
    prior
        The base prior over subsets. The default is a beta-binomial that expects min(5, p/2).
    g
        The scale of the g-prior; n by default.
    variance_prior
        (shape, scale) of the inverse-gamma prior on a random effect's variance.
    covariates
        Columns that are always in. Text and categorical columns are coded by level.
    knowledge
        Scores that tilt the prior. Empirical Bayes chooses one, and its strength.
    intercept
        Whether α is in the model. X is centred either way, so False is refused unless X is
        centred already.
    intercept_sd
        The prior standard deviation of α and δ.
    positive
        The label of y that counts as 1.
    standardize_within
        One label per row, such as the study. Each column gets mean 0 and standard deviation 1
        within each, and `predict` scales raw new samples likewise, by their label in `groups=`.
    check_centring
        False turns the refusal under `intercept` into a warning.

    Examples
    --------
    >>> X, y, study = bs.datasets.breast_er()
    >>> bs.ProbitMixed(X, y, groups=study, prior=bs.FixedSize(30), g=50)
    ProbitMixed
      samples: 393
      columns: 7,106
      prior: FixedSize(size=30)
      g: 50.0
      groups: study (3 levels)
    """

    g: float

    def __init__(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        prior: Prior | None = None,
        g: float | None = None,
        variance_prior: tuple[float, float] = (2.0, 1.0),
        covariates: Any = None,
        knowledge: Knowledge = None,
        intercept: bool = True,
        intercept_sd: float = 2.5,
        positive: Any = None,
        standardize_within: Any = None,
        check_centring: bool = True,
    ) -> None:
        super().__init__(
            X,
            y,
            groups,
            intercept,
            variance_prior,
            prior=prior,
            g=g,
            covariates=covariates,
            knowledge=knowledge,
            standardize_within=standardize_within,
        )
        self.intercept_sd = positive_number("intercept_sd", intercept_sd)
        self.positive = positive
        self.response = binary(self.y, positive)
        self.labels = tuple(self.y[self.response == side].iloc[:1].tolist()[0] for side in (0, 1))
        """The labels of y that count as 0 and as 1."""
        self._check_centring(None, refuse=check_centring)

    def arguments(self) -> dict[str, Any]:
        """Keyword arguments that build this model again."""
        return super().arguments() | {"intercept_sd": self.intercept_sd, "positive": self.positive}


def binary(y: pd.Series, positive: Any = None) -> Floats:
    """A response of two classes as 0 and 1."""
    labels = sorted(y.drop_duplicates().tolist(), key=str)
    if len(labels) != 2:
        count = "only one class" if len(labels) == 1 else f"{len(labels):,} classes"
        remedy = " For a measurement, use bs.Linear." if len(labels) > 8 else ""
        raise InputError(
            f"y has {count} ({listing(labels, 4)}); the probit model needs two.{remedy}"
        )
    levels = Levels(labels)
    if positive is None and None in (levels.find(0), levels.find(1)):
        raise InputError(
            f"y has the labels {labels[0]!r} and {labels[1]!r}. Say which counts as 1, "
            f"for example positive={labels[1]!r}."
        )
    if (one := levels.find(1 if positive is None else positive)) is None:
        raise InputError(f"positive={positive!r} is not among y's labels, {listing(labels)}.")
    return np.array([levels.find(label) == one for label in y], dtype=float)
