"""The linear and the probit model as scikit-learn estimators. They need the `sklearn` extra."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesieve.inference import engines
from bayesieve.model import Linear, ProbitMixed
from bayesieve.models.checks import Array, Floats, InputError, listing
from bayesieve.models.inputs.building import Knowledge
from bayesieve.models.knowledge import KnowledgeRule
from bayesieve.models.model import Regression
from bayesieve.models.priors import Prior


class _Selection(BaseEstimator):  # type: ignore[misc]
    """What the estimators share. As everywhere in scikit-learn, rows are matched by position."""

    def __init__(
        self,
        *,
        prior: Prior | None = None,
        g: Any = None,
        knowledge: Knowledge = None,
        knowledge_rule: KnowledgeRule = "average",
        variance_prior: tuple[float, float] | None = None,
        engine: engines.Engine = "auto",
        sampling: dict[str, Any] | None = None,
        random_state: Any = None,
    ) -> None:
        self.prior = prior
        self.g = g
        self.knowledge = knowledge
        self.knowledge_rule = knowledge_rule
        self.variance_prior = variance_prior
        self.engine = engine
        self.sampling = sampling
        self.random_state = random_state

    def get_metadata_routing(self) -> Any:
        """By default `score` asks for the groups that `predict`, or else `fit`, does."""
        routing = super().get_metadata_routing()
        for method in (routing.predict, routing.fit):
            if routing.score.requests.get("groups") is None:
                routing.score.add_request(param="groups", alias=method.requests.get("groups"))
        return routing

    def _arguments(self, X: Array, groups: Any) -> dict[str, Any]:
        return {
            "X": pd.DataFrame(X, columns=getattr(self, "feature_names_in_", None)),
            "groups": _by_position(groups),
            "prior": self.prior,
            "g": self.g,
            "knowledge": self.knowledge,
            "knowledge_rule": self.knowledge_rule,
            "variance_prior": self.variance_prior,
        }

    def _fit(self, model: Regression) -> Self:
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.posterior_ = engines.fit(model, self.engine, seed, **(self.sampling or {}))
        self.pip_ = self.posterior_.pip.to_numpy(copy=True)
        return self

    def _mean(self, X: Any, groups: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        return np.array(self.posterior_.predict(X, _by_position(groups)))


def _by_position(groups: Any) -> Array | None:
    return None if groups is None else np.asarray(groups)


class SelectionRegressor(RegressorMixin, _Selection):  # type: ignore[misc]
    """`bs.Linear`, predicting by model averaging.

    Parameters
    ----------
    prior, g, knowledge, knowledge_rule, variance_prior, interactions
        As for `bs.Linear`.
    engine
        "exact", "sample", or "auto": exact if the model is quick to enumerate.
    sampling
        Keyword arguments of `bs.sample`, for when it is used.
    random_state
        Seeds the sampler.

    Attributes
    ----------
    posterior_ : Posterior
    pip_ : ndarray
        The inclusion probabilities.

    Examples
    --------
    >>> from bayesieve.sklearn import SelectionRegressor
    >>> cells, _, _ = bs.datasets.sachs()
    >>> fitted = SelectionRegressor().fit(cells.drop(columns="AKT"), cells["AKT"])
    >>> fitted.posterior_.pip.idxmax()
    'ERK'
    """

    def __init__(
        self,
        *,
        prior: Prior | None = None,
        g: float | str | None = None,
        knowledge: Knowledge = None,
        knowledge_rule: KnowledgeRule = "average",
        variance_prior: tuple[float, float] | None = None,
        interactions: bool = False,
        engine: engines.Engine = "auto",
        sampling: dict[str, Any] | None = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            prior=prior,
            g=g,
            knowledge=knowledge,
            knowledge_rule=knowledge_rule,
            variance_prior=variance_prior,
            engine=engine,
            sampling=sampling,
            random_state=random_state,
        )
        self.interactions = interactions

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the model, with a random intercept for each level of `groups`."""
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=3)
        return self._fit(Linear(y=y, interactions=self.interactions, **self._arguments(X, groups)))

    def predict(self, X: Any, groups: Any = None) -> Floats:
        """The mean response."""
        return self._mean(X, groups)

    def score(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> float:
        """R² of the predictions for these `groups`."""
        return float(r2_score(y, self.predict(X, groups), sample_weight=sample_weight))


class SelectionClassifier(ClassifierMixin, _Selection):  # type: ignore[misc]
    """`bs.ProbitMixed` for two classes, predicting by model averaging.

    Its parameters and attributes are those of `SelectionRegressor`, without `interactions`.
    The engine "auto" is the sampler.

    Examples
    --------
    >>> from bayesieve.sklearn import SelectionClassifier
    >>> X, y, study = bs.datasets.breast_er()
    >>> fitted = SelectionClassifier(engine="exact").fit(X[["GATA3", "ACTB"]], y, groups=study)
    >>> fitted.predict_proba(X[["GATA3", "ACTB"]]).shape
    (393, 2)
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the model, with a random intercept for each level of `groups`."""
        X, y = validate_data(self, X, y, ensure_min_samples=3)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            raise InputError(
                f"Only binary classification is supported, but y has {listing(self.classes_)}."
            )
        return self._fit(ProbitMixed(y=codes, **self._arguments(X, groups)))

    def predict_proba(self, X: Any, groups: Any = None) -> Floats:
        """(n, 2): the probabilities of `classes_`. An unknown group's effect is integrated over."""
        second = self._mean(X, groups)
        return np.column_stack([1 - second, second])

    def predict(self, X: Any, groups: Any = None) -> Array:
        """The more probable class."""
        likelier = self.predict_proba(X, groups).argmax(axis=1)
        return np.asarray(self.classes_[likelier])

    def score(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> float:
        """The accuracy of the predictions for these `groups`."""
        return float(accuracy_score(y, self.predict(X, groups), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
