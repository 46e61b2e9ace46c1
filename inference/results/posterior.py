"""The result of either engine."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayesieve.inference.results import effect_sizes, pathways, shared_signal
from bayesieve.inference.results.draws import Draws, linear_predictor
from bayesieve.inference.results.findings import Findings
from bayesieve.inference.results.influence import Influence
from bayesieve.inference.results.parameters import parameter_table
from bayesieve.inference.results.prediction import Predictor
from bayesieve.inference.results.predictive_check import Grouping, predictive_check
from bayesieve.inference.results.small_fits import SmallFits
from bayesieve.inference.results.sources import SourceFit, knowledge_lines, knowledge_table
from bayesieve.inference.running.checkpoint import PathLike
from bayesieve.models.checks import (
    Array,
    Floats,
    InputError,
    Ints,
    probability,
    warn,
    whole_number,
)
from bayesieve.models.knowledge import Pathways
from bayesieve.models.model import Candidates, Regression

if TYPE_CHECKING:
    import xarray as xr

LEADING = 20
"""How many columns a result shows by default."""

_IN_OVERVIEW, _LEADING_PAIRED = 10, 100
"""The same for a printed result, and for `joint_inclusion`, whose table grows as the square."""

_DRAWS_FOR_MISFIT = 64
"""Enough for the median of a statistic over all rows."""

_AT_THE_CAP = 0.5
"""This much probability on the largest size is a warning. On few rows, noise often puts 0.25."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior(Predictor):
    """The posterior over subsets, from `bs.sample` or `bs.exact`.

    Attributes
    ----------
    model
        The model that was fitted.
    warnings
        What was said about the data and the fit. They stay with a saved result.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> post = bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"]))
    >>> post.select(fdr=0.05).index[0]
    'ERK'
    """

    model: Candidates
    warnings: tuple[str, ...]
    sources: tuple[SourceFit, ...]
    command: str | None = None  # the command line that made it

    # What an engine provides. Subsets are rows of sorted positions in `model.columns`, padded
    # with -1. Coefficients, and the subsets in `Draws`, are of the design's coded columns.

    @property
    @abstractmethod
    def description(self) -> str:
        """One line on how the result was computed."""

    @property
    @abstractmethod
    def info(self) -> dict[str, Any]:
        """How the engine ran, as plain values."""

    @property
    @abstractmethod
    def idata(self) -> xr.DataTree:
        """Draws, ready for ArviZ."""

    @abstractmethod
    def _tree(self, for_file: bool) -> xr.DataTree:
        """`idata` afresh, or the part of it that a file holds."""

    @abstractmethod
    def _errors(self) -> dict[str, Array]:
        """mcse, ess and r_hat of every column, and whatever else `summary` should show."""

    @abstractmethod
    def _coefficients(self) -> tuple[Floats, Floats]:
        """Mean and standard deviation, on the user's scale."""

    @abstractmethod
    def _sizes(self) -> Floats:
        """The probability of each size from 0 on."""

    @abstractmethod
    def _joint(self, columns: Ints) -> Floats: ...

    @abstractmethod
    def _weighted_subsets(self) -> tuple[Ints, Floats]:
        """Subsets whose weights sum to 1 and stand for the whole posterior."""

    @abstractmethod
    def _posterior_hits(self, members: csr_array) -> pathways.Hits:
        """For a (columns, sets) table of membership."""

    @abstractmethod
    def _tilted_prior_hits(self, members: csr_array) -> pathways.Hits:
        """The same under the prior with its knowledge."""

    @abstractmethod
    def _curve(self, source: int) -> tuple[Floats, Floats]:
        """Strengths, and the log evidence at each."""

    def _base_evidence(self) -> float:
        """The log evidence without knowledge, on the scale of `_curve`."""
        return 0.0

    @property
    @abstractmethod
    def _included(self) -> effect_sizes.Included:
        """Draws of each coefficient, given that its column is in."""

    @abstractmethod
    def _pip(self) -> Floats: ...

    def _shares(self) -> Floats:
        """The inclusion probabilities that go with `_coefficients` and the weighted subsets."""
        return self._pip()

    def _draws_near(self, subset: Ints) -> Draws:
        """Draws whose g and variances suit a typical subset. An engine may have a cheaper way."""
        return self._all_draws()

    def _reviewed(self) -> Self:
        """This result with the warnings about its findings, which are issued. Engines end on it."""
        notes = self._cap_warnings()
        if len(self._findings.leaders) and self._influence is not None:
            notes += self._influence.warnings(self._influence.fragile)
        if isinstance(model := self.model, Regression) and model.family.can_misfit:
            draws = self._draws_near(self._findings.leaders).thinned(_DRAWS_FOR_MISFIT)
            eta = linear_predictor(model, draws, model.design.training)[0]
            notes += model.family.misfit(model.response, eta, model.design.weights)
        warn(notes)
        return replace(self, warnings=(*self.warnings, *notes)) if notes else self

    # What a user calls.

    @cached_property
    def pip(self) -> pd.Series:
        """The posterior inclusion probability of each column, in the order of X."""
        return pd.Series(np.clip(self._pip(), 0, 1), self.model.columns, name="pip")

    @cached_property
    def mcse(self) -> pd.Series:
        """The numerical standard error of each inclusion probability."""
        return pd.Series(self._errors()["mcse"], self.model.columns, name="mcse")

    def summary(self) -> pd.DataFrame:
        """One row per column, the most probable first.

        `coef_mean` and `coef_sd` are per unit of the column, averaged over all models: a model
        without the column counts as 0. With interactions they are the main effects. A term of
        several columns has neither: see `effects`.
        """
        errors = self._errors()
        mean, sd = map(self.model.design.terms.of_single_columns, self._coefficients())
        first = {name: errors[name] for name in ("mcse", "ess", "r_hat")}
        table = {"pip": self.pip} | first | {"coef_mean": mean, "coef_sd": sd} | errors
        return pd.DataFrame(table).sort_values("pip", ascending=False, kind="stable")

    def effects(self, level: float = 0.95, ratios: bool = False) -> pd.DataFrame:
        """The covariates, and then each column: its probability, and its effect if it is in.

        `mean`, `sd`, `lower` and `upper` describe the coefficient per unit of the column, over
        the models that hold the column. They are missing for one too improbable to tell. A
        factor or a spline has a row for each of its columns, with the probability of the whole.

        Parameters
        ----------
        level
            The probability between `lower` and `upper`, with equal tails.
        ratios
            Whether to give odds, rate or hazard ratios: the exponential of those four. `mean` and
            `sd` are then geometric, so `sd` is a factor.

        Examples
        --------
        >>> cells, _, _ = bs.datasets.sachs()
        >>> post = bs.exact(bs.Linear(cells[["ERK", "PKA", "RAF"]], cells["AKT"]))
        >>> list(post.effects())
        ['pip', 'mean', 'sd', 'lower', 'upper']
        """
        model, level = self.model, probability("level", level)
        if ratios:
            effect_sizes.require_ratios(model)
        pip, shares = (part[model.design.owners] for part in (self.pip.to_numpy(), self._shares()))
        table = effect_sizes.candidate_effects(
            model, pip, shares, self._coefficients(), self._included, level
        )
        if isinstance(model, Regression) and len(model.design.covariate_names):
            table = effect_sizes.with_covariates(table, model, self._all_draws(), level)
        return effect_sizes.as_ratios(table) if ratios else table

    def parameters(self, level: float = 0.95) -> pd.DataFrame:
        """The random effects' variances and the family's own parameters: median, lower, upper.

        A variance is on the scale of the linear predictor; for a measurement, in its units squared.

        Examples
        --------
        >>> cells, _, _ = bs.datasets.sachs()
        >>> bs.exact(bs.Linear(cells[["ERK", "PKA"]], cells["AKT"])).parameters().index.tolist()
        ['sigma']
        """
        return parameter_table(self._with_response("parameters"), self._all_draws(), level)

    def explain(self) -> pd.DataFrame:
        """Each column's probability beside its evidence on its own, and what stands in for it.

        `log_bf_alone` is the log Bayes factor of a model with this column alone against one with
        none; both have the covariates and random effects. Above 3 it is strong. If such a column
        is improbable all the same, `stand_in` names the finding that takes most of that evidence,
        with its `stand_in_pip` and their absolute `correlation`. `log_bf_beside` is what is left
        once the stand-in is in. The Bayes factors are exact in the Gaussian family without random
        effects, and Laplace's approximation otherwise.

        Examples
        --------
        >>> cells, _, _ = bs.datasets.sachs()
        >>> post = bs.exact(bs.Linear(cells[["RAF", "PKA", "ERK"]], cells["MEK"]))
        >>> post.explain()["log_bf_alone"].idxmax()
        'RAF'
        """
        return self._explanation.copy()

    @cached_property
    def something_matters(self) -> bool:
        """Whether the data leave no doubt that some column matters, even if they name none.

        It is False where only one row says so, or only a prior that expects many columns.
        """
        leaders = self._findings.leaders
        if len(leaders) and len(self._fragile_among(leaders)) == len(leaders):
            return False
        if shared_signal.rules_out_no_column(self.model, self._sizes()[0]):
            return True
        if not isinstance(self.model, Regression):
            return False
        return shared_signal.some_column_matters(self._small_fits, self._leading(LEADING))

    def pathways(self, sets: Pathways | None = None) -> pd.DataFrame:
        """For each set of columns: how probably it holds a selected one, by falling Bayes factor.

        `size` counts its members that can be selected. `prior` and `posterior` are the
        probabilities, with their numerical errors `prior_mcse` and `mcse`. `bayes_factor` is the
        ratio of their odds, so a set does not win by its size; if `at_least`, it is a lower bound.
        `by_chance` is the posterior probability for a random set of that size, and `leading` is
        the most probable member.

        Parameters
        ----------
        sets
            A mapping from each name to its members, as from `bs.read_gmt`. By default, the
            pathways in the model's knowledge. The prior probability includes that knowledge.

        Examples
        --------
        >>> cells, _, _ = bs.datasets.sachs()
        >>> post = bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"]))
        >>> post.pathways({"MAPK": ["RAF", "MEK", "ERK"], "stress": ["P38", "JNK"]}).index[0]
        'MAPK'
        """
        names, members = pathways.membership(self.model, sets)
        if any((fit.chosen and fit.strength) or fit.probability for fit in self.sources):
            prior = self._tilted_prior_hits(members)
        else:
            prior = pathways.under_base_prior(self.model, members)
        chance = pathways.by_chance(
            self._sizes(), members[np.flatnonzero(self.model.design.usable)]
        )
        posterior = self._posterior_hits(members)
        return pathways.pathway_table(names, members, prior, posterior, self.pip, chance)

    def predictive_check(self, by: Grouping = "fit") -> pd.DataFrame:
        """The response beside what the fitted model simulates for the same samples.

        Each row has what was `observed`, what is `expected`, a 95% band from `lower` to `upper`,
        and whether the observed value is `outside` it.

        Parameters
        ----------
        by
            "fit" gives the mean response in up to ten equal groups, by rising prediction. It shows
            a wrong link or a missing curve. "response" gives a histogram, which shows skewness,
            heavy tails or too many zeros. For survival times they count the events by risk, and
            the riskier half's share of them over time, which shows hazards that are not
            proportional.

        Examples
        --------
        >>> cells, _, _ = bs.datasets.sachs()
        >>> post = bs.exact(bs.Linear(cells[["ERK", "PKA"]], cells["AKT"]))
        >>> bool(post.predictive_check("response")["outside"].any())  # raw intensities are skewed
        True
        """
        return predictive_check(self._with_response("predictive_check"), self._all_draws(), by)

    def top_models(self, count: int = 10) -> pd.DataFrame:
        """The most probable subsets: their columns, size and posterior probability."""
        subsets, weights = self._best(whole_number("count", count, 1))
        columns = [tuple(self.model.columns[row[row >= 0]]) for row in subsets]
        return pd.DataFrame(
            {"columns": columns, "size": list(map(len, columns)), "probability": weights}
        )

    def size_distribution(self) -> pd.Series:
        """The posterior probability of each number of selected columns."""
        return pd.Series(self._sizes(), name="probability").rename_axis("size")

    def joint_inclusion(self, columns: Iterable[Hashable] | None = None) -> pd.DataFrame:
        """The probability that both of two columns are in; by default for the 100 leading ones."""
        if columns is None:
            positions = np.sort(self._leading(_LEADING_PAIRED))
        else:
            positions = self.model.positions(columns)
        names = self.model.columns[positions]
        return pd.DataFrame(self._joint(positions), names, names)

    @property
    def knowledge(self) -> pd.DataFrame:
        """Per source: its best strength, the log evidence there, and whether it is the best.

        `gain` is the log evidence less that of the base prior; below 1, the source adds little.
        From `bs.sample` the two are the same. `matched` counts the columns that the source names.
        Where the result averages over them, `probability` is each source's posterior probability,
        and `probability_of_none` that of no knowledge.
        """
        return knowledge_table(self.sources, self._base_evidence())

    def evidence_curve(self) -> pd.DataFrame:
        """The log evidence against the strength λ: columns source, strength and log_evidence."""
        if not self.model.scores:
            raise InputError("This model has no knowledge=, so there is no strength to vary.")
        curves = [(score.name, *self._curve(i)) for i, score in enumerate(self.model.scores)]
        names = ("source", "strength", "log_evidence")
        frames = [pd.DataFrame(dict(zip(names, curve, strict=True))) for curve in curves]
        return pd.concat(frames, ignore_index=True)

    def select(self, fdr: float | None = None) -> pd.Series:
        """The columns to report, with their probabilities, the most probable first.

        With `fdr`, it is the longest list whose expected share of false discoveries is at most
        that. Without, it is the median probability model: every column above one half.
        Either way, a column whose evidence rests on one row is left out, and a warning names it.
        """
        ranked = self._leading(len(self.pip))
        left_out: list[int] = []
        while True:
            chosen = ranked[: _list_length(self.pip.to_numpy()[ranked], fdr)]
            if not (fragile := self._fragile_among(chosen)):
                break
            left_out += fragile
            ranked = ranked[~np.isin(ranked, fragile)]
        self._warn_of(left_out)
        return self.pip.iloc[chosen]

    def credible_sets(self, coverage: float = 0.95, min_correlation: float = 0.5) -> pd.DataFrame:
        """Small groups of correlated columns, of which at least one is in the model.

        As in `select`, columns whose evidence rests on one row are left out.

        Parameters
        ----------
        coverage
            The least probability that a group holds a selected column.
        min_correlation
            The least absolute correlation between any two columns of a group.
        """
        from bayesieve.inference.results.credible import credible_sets

        subsets, weights = self._weighted_subsets()
        left_out: list[int] = []
        while True:
            sets = credible_sets(self.model, subsets, weights, coverage, min_correlation)
            names = [name for members in sets["columns"] for name in members]
            if not (fragile := self._fragile_among(np.flatnonzero(self.model.columns.isin(names)))):
                break
            left_out += fragile
            subsets = np.where(np.isin(subsets, fragile), -1, subsets)
        self._warn_of(left_out)
        return sets

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, which `bs.load` and ArviZ open. It holds the training data.

        ArviZ's groups leave out a log likelihood of over 5 million numbers, and random
        effects of over 500,000. `bs.load(path).idata` has them all.
        """
        from bayesieve.inference.results.storage import save

        save(self, self.model, self._tree(for_file=True), path)

    def _leading(self, count: int) -> Ints:
        return np.argsort(-self.pip.to_numpy(), kind="stable")[:count]

    def _with_response(self, method: str) -> Regression:
        if not isinstance(self.model, Regression):
            raise InputError(
                f"{method}() needs the likelihood, but this result is one term of your own model. "
                "Use PyMC and ArviZ on the whole trace."
            )
        return self.model

    @cached_property
    def _small_fits(self) -> SmallFits:
        return SmallFits(self._with_response("explain"), self._draws_near(self._findings.leaders))

    @cached_property
    def _explanation(self) -> pd.DataFrame:
        return shared_signal.explanation(self._small_fits, self.pip, self._findings.leaders)

    @cached_property
    def _findings(self) -> Findings:
        return Findings.of(self.model, self.pip.to_numpy())

    @cached_property
    def _influence(self) -> Influence | None:
        """None for a term of the user's own model, whose response is not known."""
        if not isinstance(self.model, Regression):
            return None
        return Influence(self.model, self._findings, self._draws_near(self._findings.leaders))

    def _fragile_among(self, columns: Ints) -> list[int]:
        if not len(columns) or self._influence is None:
            return []
        return self._influence.among(columns.tolist())

    def _warn_of(self, left_out: list[int]) -> None:
        """Name the columns that the fit did not: a list may reach further, or a result be old."""
        if not left_out or self._influence is None:
            return
        known = self._influence.fragile
        further = [column for column in left_out if column not in known]
        notes = self._influence.warnings(known) + self._influence.warnings(further)
        warn(note for note in notes if note not in self.warnings)

    def _cap_warnings(self) -> list[str]:
        cap = self.model.default_cap
        if cap is None or (share := self._sizes()[cap:].sum()) < _AT_THE_CAP:
            return []
        return [
            f"With interactions on {len(self.model.X):,} rows, the default prior stops at subsets "
            f"of size {cap}, and that size has probability {share:.2f}. More columns may matter. "
            "Fit without interactions to see, or give a prior with a larger max_size."
        ]

    def _overview(self) -> tuple[list[str], pd.DataFrame]:
        chosen = knowledge_lines(self.sources)
        n, p = len(self.model.X), len(self.model.columns)
        kind = "terms" if self.model.design.x_coding.recodes else "columns"
        title = f"{type(self.model).__name__} on {n:,} samples and {p:,} {kind}."
        lines = [title, self.description, *chosen, *(f"Warning: {w}" for w in self.warnings)]
        if self.pip.max() <= 0.5 and self.something_matters:
            lines.append(f"{shared_signal.SHARED} See explain() and credible_sets().")
        table = pd.concat([self.pip, self.mcse], axis=1)
        return lines, table.iloc[self._leading(_IN_OVERVIEW)].round(4)

    def __repr__(self) -> str:
        lines, table = self._overview()
        return "\n".join([*lines, table.to_string()])

    def _repr_html_(self) -> str:
        lines, table = self._overview()
        return f"<p>{'<br>'.join(map(escape, lines))}</p>{table.to_html()}"


def _list_length(ranked: Floats, fdr: float | None) -> int:
    """How many of these falling probabilities `select` takes."""
    if fdr is None:
        return int(np.count_nonzero(ranked > 0.5))
    false_share = (1 - ranked).cumsum() / np.arange(1, len(ranked) + 1)
    return int(np.count_nonzero((false_share <= probability("fdr", fdr)) & (ranked > 0)))
