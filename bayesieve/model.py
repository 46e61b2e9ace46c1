"""The ways to build a model: `bs.Model` for any family, and the two papers' models by name."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from bayesieve.models.families.base import Family
from bayesieve.models.formulas.arguments import from_formula
from bayesieve.models.formulas.syntax import Formula
from bayesieve.models.inputs import building
from bayesieve.models.inputs.building import Knowledge
from bayesieve.models.inputs.imputation import Rule
from bayesieve.models.knowledge import KnowledgeRule, is_given
from bayesieve.models.model import Regression, parts
from bayesieve.models.priors import Prior

if TYPE_CHECKING:
    import pymc as pm


class Model(Regression):
    """Variable selection under any of the built-in families. It is frozen once built.

    ::

        y ~ family(η)
        η = α + Wδ + X̃γ β + ZU + offset
        β ~ N(0, gφ (X̃γ'X̃γ)⁻¹)         φ is σ² if the family has a σ, and 1 otherwise
        U ~ N(0, φA)                    A is inverse-gamma, or inverse-Wishart, per factor

    γ is the selected subset of the columns. X̃ is X with the intercept and W projected out.

    Parameters
    ----------
    X
        The candidate columns: a pandas, Polars or AnnData table, or an array. A text or
        categorical column is a factor, whose levels enter and leave together.
    y
        The response. A Series is matched to X by row label. For "cox" it is two columns, the
        time and the event.
    groups
        Labels for a random intercept, a table of several, or `RandomEffect`s.
    family
        "gaussian" or "student" for a measurement, "logit" or "probit" for two classes, "ordinal"
        for ordered ones, "poisson" or "negative-binomial" for counts, or "cox" for survival times.
    prior
        The base prior over subsets. The default is a beta-binomial that expects min(5, p/2).
        With interactions it stops short of subsets that fit any y.
    g
        How large the coefficients are expected to be. By default it is "learned". A number, or
        "n", fixes it; "hyper-g" (with a = 3) and "zellner-siow" learn it under those priors.
    covariates
        W: columns that are always in. Text and categorical columns are coded by level.
    knowledge
        Scores that tilt the prior. One alone at a fixed strength is used as given.
    knowledge_rule
        "average" over the sources, their strengths and no knowledge at all; or take the "best"
        source and strength, as Hill et al.'s empirical Bayes does.
    variance_prior
        (shape, scale) of the inverse-gamma prior on a random effect's variance. The default,
        (0.25, 0.02), is weak.
    intercept
        Whether α is in the model. X is centred either way, so False is refused unless X, or a
        measured y, is centred already.
    intercept_sd
        The prior standard deviation of α, and of δ per standard deviation of W; 2.5 by default.
        In the Gaussian and Student families they are flat.
    positive
        For two classes, the label of y that counts as 1. 0 and 1, or booleans, need none.
        For "cox", the label of an event.
    interactions
        In the Gaussian family, whether a subset brings every product of its standardised columns.
    standardize_within
        One label per row, such as the study. Each column gets mean 0 and standard deviation 1
        within each, and `predict` scales raw new samples likewise, by their label in `groups=`.
    check_centring
        False turns the refusal under `intercept` into a warning.
    weights
        How many times each row counts. Whole weights give the result of repeated rows.
    offset
        A known part of each row's η, such as the log of its exposure or its library size.
    terms
        `{name: columns}`: further sets of columns that enter and leave together. The prior, the
        knowledge and the inclusion probabilities count each as one, by its name.
    impute
        Fills a few empty cells of X, by "regression" on the most correlated columns or with the
        column's "mean". The rule is learned from the training rows, without y, and `predict` and
        each fold repeat it. By default an empty cell is an error.

    Examples
    --------
    >>> X, y, study = bs.datasets.breast_er()
    >>> model = bs.Model(X[["TFF3", "AAK1", "AAMP"]], y, groups=study, family="probit")
    >>> bs.exact(model, precision=0.01).pip.idxmax()
    'TFF3'
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        family: str | Family = "gaussian",
        prior: Prior | None = None,
        g: float | str | None = None,
        covariates: Any = None,
        knowledge: Knowledge = None,
        knowledge_rule: KnowledgeRule = "average",
        variance_prior: tuple[float, float] | None = None,
        intercept: bool = True,
        intercept_sd: float | None = None,
        positive: Any = None,
        interactions: bool = False,
        standardize_within: Any = None,
        check_centring: bool = True,
        weights: Any = None,
        offset: Any = None,
        impute: Rule | None = None,
        terms: Any = None,
    ) -> None:
        built = building.regression(**_given(locals()))
        super().__init__(**parts(built))

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        always: str | Iterable[str] = (),
        heredity: bool = True,
        **options: Any,
    ) -> Self:
        """A model whose candidates are the terms of a formula. It predicts from a plain table.

        Parameters
        ----------
        formula
            Such as "y ~ a * b + bs(age, df=4) + offset(log(years)) + (1 + a | site)". A dot stands
            for all other columns. For survival times, write "time + event ~ ." or
            "Surv(time, event) ~ .".
        data
            A table with every column that the formula names.
        always
            Terms that are in every model, such as "age + sex" or ["age", "sex"].
        heredity
            Whether an interaction enters only together with its main effects.
        **options
            As for `Model`. `weights`, `offset` and `standardize_within` may name a column.

        Examples
        --------
        >>> cells, _, _ = bs.datasets.sachs()
        >>> model = bs.Model.from_formula("AKT ~ bs(ERK, df=4) + PKA * RAF", cells)
        >>> list(model.columns)
        ['bs(ERK, df=4)', 'PKA', 'RAF', 'PKA:RAF']
        """
        return cls(**from_formula(formula, data, always, heredity, options))

    def to_pymc(self) -> pm.Model:
        """The model as a `pm.Model`, on which a bare `pm.sample()` finds the selection step."""
        import bayesieve.inference.sampling.pymc.step  # noqa: F401 (it registers the step)
        from bayesieve.models.pymc.build import build

        return build(self)

    def settings(self) -> dict[str, object]:
        """What describes the model to a reader."""
        named = {"family": self.family.name} if "family" in self.arguments() else {}
        if isinstance(self.terms, Formula):
            named["formula"] = self.terms.text
        rule = {} if is_given(self.scores) else {"knowledge rule": self.knowledge_rule}
        return named | super().settings() | rule


class Linear(Model):
    """Hill et al.'s model, for a continuous response: `Model` with family="gaussian".

    ::

        y ~ N(α + Wδ + X̃γ β + ZU, σ²I)
        β ~ N(0, gσ² (X̃γ'X̃γ)⁻¹)
        p(α, δ, σ²) ∝ 1/σ²

    See `Model` for the parameters.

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
        variance_prior: tuple[float, float] | None = None,
        knowledge: Knowledge = None,
        knowledge_rule: KnowledgeRule = "average",
        intercept: bool = True,
        standardize_within: Any = None,
        check_centring: bool = True,
        weights: Any = None,
        offset: Any = None,
        impute: Rule | None = None,
        terms: Any = None,
    ) -> None:
        super().__init__(family="gaussian", **_given(locals()))


class ProbitMixed(Model):
    """Baragatti's model, for a binary response: `Model` with family="probit".

    ::

        y = [L > 0]
        L ~ N(α + Wδ + X̃γ β + ZU, I)
        β ~ N(0, g (X̃γ'X̃γ)⁻¹)              Baragatti's c is g
        U ~ N(0, σ²I),  σ² ~ InverseGamma    or an inverse-Wishart covariance, per factor
        α, δ ~ N(0, intercept_sd²)           δ per standard deviation of W

    `to_pymc` gives these lines as a PyMC model. See `Model` for the parameters.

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

    def __init__(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        prior: Prior | None = None,
        g: float | str | None = None,
        variance_prior: tuple[float, float] | None = None,
        covariates: Any = None,
        knowledge: Knowledge = None,
        knowledge_rule: KnowledgeRule = "average",
        intercept: bool = True,
        intercept_sd: float | None = None,
        positive: Any = None,
        standardize_within: Any = None,
        check_centring: bool = True,
        weights: Any = None,
        offset: Any = None,
        impute: Rule | None = None,
        terms: Any = None,
    ) -> None:
        super().__init__(family="probit", **_given(locals()))


def _given(names: dict[str, Any]) -> dict[str, Any]:
    """A constructor's arguments, from its `locals()` on entry."""
    return {name: value for name, value in names.items() if name not in ("self", "__class__")}
