"""What a fit learned of its sources of knowledge."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesieve.inference.results.records import record


@dataclass(frozen=True)
class Tilt:
    """The prior base(γ) · exp(strength · f(γ)), where f is the score at position `source`."""

    source: int = 0
    strength: float = 0.0


@record
@dataclass(frozen=True, kw_only=True)
class SourceFit:
    """One row of `Posterior.knowledge`."""

    source: str
    strength: float
    log_evidence: float = np.nan
    chosen: bool
    matched: int
    searched_to: float | None = None  # these two only from the sampler
    cut_short: bool | None = None


def chosen_tilt(sources: Sequence[SourceFit]) -> Tilt:
    """The chosen source at its strength; no tilt if none is."""
    return next((Tilt(i, fit.strength) for i, fit in enumerate(sources) if fit.chosen), Tilt())


def knowledge_table(sources: Sequence[SourceFit], base_evidence: float) -> pd.DataFrame:
    """`Posterior.knowledge`, given the log evidence without any."""
    columns = ["source", "strength", "log_evidence", "chosen", "matched"]
    found = pd.DataFrame(
        {name: value for name, value in vars(fit).items() if value is not None} for fit in sources
    )
    table = found.reindex(columns=found.columns.union(columns, sort=False)).set_index("source")
    table.insert(2, "gain", table["log_evidence"] - base_evidence)
    return table


def knowledge_lines(sources: Sequence[SourceFit]) -> list[str]:
    """What a result's overview says of the knowledge."""
    chosen = (fit for fit in sources if fit.chosen)
    return [f"Knowledge: {fit.source} at strength {fit.strength:.2f}." for fit in chosen]
