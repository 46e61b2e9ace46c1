"""What a fit learned of its sources of knowledge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesieve.inference.results.records import record
from bayesieve.models.checks import Floats


@dataclass(frozen=True)
class Tilt:
    """The prior base(γ) · exp(strength · f(γ)), where f is the score at position `source`."""

    source: int = 0
    strength: float = 0.0

    @property
    def sources(self) -> list[int]:
        """The positions of the scores that the prior reads."""
        return [self.source]

    def log_factor(self, source: int, scores: Floats) -> Floats:
        """The log of the factor on the base prior, at these values of the score."""
        return self.strength * scores


@record
@dataclass(frozen=True, kw_only=True)
class SourceFit:
    """One row of `Posterior.knowledge`."""

    source: str
    strength: float
    log_evidence: float = np.nan
    chosen: bool  # as the best, or by the user
    matched: int
    searched_to: float | None = None  # these two only from the sampler
    cut_short: bool | None = None
    probability: float | None = None  # only where the sources are averaged over


def chosen_tilt(sources: Sequence[SourceFit]) -> Tilt:
    """The chosen source at its strength; no tilt if none is."""
    return next((Tilt(i, fit.strength) for i, fit in enumerate(sources) if fit.chosen), Tilt())


def with_probabilities(
    sources: Sequence[SourceFit], probabilities: Floats
) -> tuple[SourceFit, ...]:
    """The rows of an average over the sources."""
    pairs = zip(sources, probabilities.tolist(), strict=True)
    return tuple(replace(fit, probability=probability) for fit, probability in pairs)


def _probability_of_none(sources: Sequence[SourceFit]) -> float | None:
    """None unless the sources are averaged over."""
    probabilities = [fit.probability for fit in sources if fit.probability is not None]
    return max(0.0, 1 - sum(probabilities)) if probabilities else None


def knowledge_table(sources: Sequence[SourceFit], base_evidence: float) -> pd.DataFrame:
    """`Posterior.knowledge`, given the log evidence without any."""
    columns = ["source", "strength", "log_evidence", "chosen", "matched"]
    found = pd.DataFrame(
        {name: value for name, value in vars(fit).items() if value is not None} for fit in sources
    )
    table = found.reindex(columns=found.columns.union(columns, sort=False)).set_index("source")
    table.insert(2, "gain", table["log_evidence"] - base_evidence)
    if (none := _probability_of_none(sources)) is not None:
        table["probability_of_none"] = none  # a column, so that every row is still a source
    return table


def knowledge_lines(sources: Sequence[SourceFit]) -> list[str]:
    """What a result's overview says of the knowledge."""
    if (none := _probability_of_none(sources)) is not None:
        each = ", ".join(f"{fit.source} {fit.probability:.2f}" for fit in sources)
        return [f"Knowledge, averaged with these probabilities: {each}, none {none:.2f}."]
    chosen = (fit for fit in sources if fit.chosen)
    return [f"Knowledge: {fit.source} at strength {fit.strength:.2f}." for fit in chosen]
