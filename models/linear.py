"""Hill et al.'s linear model."""

from typing import Any

import numpy as np

from bayesieve.models import data
from bayesieve.models.base import Knowledge, Regression
from bayesieve.models.checks import InputError, one_of
from bayesieve.models.design import DEPENDENT
from bayesieve.models.priors import Prior

G_MIXTURES = ("hyper-g", "zellner-siow")


class Linear(Regression):
    """Variable selection for a continuous response.

    y = α + Wδ + X̃γ β + ZU + ε, with ε ~ N(0, σ²I), flat priors on α and δ, p(σ²) ∝ 1/σ² and
    β ~ N(0, gσ²(X̃γ'X̃γ)⁻¹). X̃ is X with the intercept and W projected out.

    Parameters
    ----------
    X
        The candidate columns: a pandas, Polars or AnnData table, or an array.
    y
        The response. A Series is matched to X by row label.
    prior
        The base prior over subsets. The default is a beta-binomial that expects min(5, p/2).
    g
        A number (default n), "hyper-g" (with a = 3) or "zellner-siow".
    interactions
        Whether a subset brings every product of its standardised columns.
    covariates
        Columns that are always in. Text and categorical columns are coded by level.
    groups
        Labels for a random intercept, a table of several, or `RandomEffect`s.
    variance_prior
        (shape, scale) of the inverse-gamma prior on a random effect's variance, in units of σ².
    knowledge
        Scores that tilt the prior. Empirical Bayes chooses one, and its strength.
    intercept
        Whether α is in the model. X is centred either way, so False is refused unless y or X is
        centred already.
    standardize_within
        One label per row, such as the study. Each column gets mean 0 and standard deviation 1
        within each, and `predict` scales raw new samples likewise, by their label in `groups=`.
    check_centring
        False turns the refusal under `intercept` into a warning.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> model = bs.Linear(cells.drop(columns="AKT"), cells["AKT"], prior=bs.Uniform(max_size=3))
    >>> bs.exact(model).pip.idxmax()
    'ERK'
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        prior: Prior | None = None,
        g: float | str | None = None,
        interactions: bool = False,
        covariates: Any = None,
        groups: Any = None,
        variance_prior: tuple[float, float] = (2.0, 1.0),
        knowledge: Knowledge = None,
        intercept: bool = True,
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
            g=None if isinstance(g, str) else g,
            covariates=covariates,
            knowledge=knowledge,
            standardize_within=standardize_within,
        )
        if isinstance(g, str):
            one_of("g, if not a number,", g, G_MIXTURES)
            self.g = self._given_g = g
        self.interactions = bool(interactions)
        self.response = data.measurements("y", self.y.to_frame()).to_numpy()[:, 0]
        if np.ptp(self.response) == 0:
            raise InputError(
                f"y is constant (all {self.response[0]:g}): there is nothing to explain."
            )
        if not 1e-100 < np.ptp(self.response) < 1e100:
            raise InputError(f"y spans {np.ptp(self.response):.3g}. Put it on a moderate scale.")
        self._check_centring(self.response, refuse=check_centring)
        fixed = self.fixed_design(self.training)
        centred = self.response - self.response.mean() * self.intercept
        self.residual = centred - fixed @ np.linalg.lstsq(fixed, centred)[0]
        """y with the always-in columns projected out."""
        self.freedom = len(fixed) - fixed.shape[1]
        """The degrees of freedom m that the always-in columns leave."""
        if self.residual @ self.residual <= DEPENDENT**2 * (centred @ centred):
            raise InputError("The covariates explain y exactly: there is nothing left to explain.")

    def arguments(self) -> dict[str, Any]:
        """Keyword arguments that build this model again."""
        return super().arguments() | {"interactions": self.interactions}

    def _settings(self) -> dict[str, object]:
        return super()._settings() | {"interactions": self.interactions}
