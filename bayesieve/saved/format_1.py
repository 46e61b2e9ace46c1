"""Results saved in format 1, as the current format holds them. Each keeps the model it had."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.inference.enumeration.evidence.integrator import Integrals
from bayesieve.inference.enumeration.layout import Layout
from bayesieve.inference.enumeration.result import ExactRun
from bayesieve.inference.enumeration.tally import Tally
from bayesieve.inference.results.draws import Draws
from bayesieve.inference.results.sources import SourceFit
from bayesieve.inference.results.storage import Saved
from bayesieve.inference.sampling.result import Errors, SampledRun
from bayesieve.models.checks import Array
from bayesieve.models.inputs import origin
from bayesieve.models.inputs.labels import Levels, level_name
from bayesieve.models.inputs.scaling import Scales
from bayesieve.models.model import Candidates
from bayesieve.models.priors import BetaBinomial

_LAYOUT = Layout(
    free_columns=17,
    block_cells=2**17,
    listed_rows=2**14,
    shards=2**13,
    scored_shards=2**8,
    cube_share=8,
)
"""The one by which format 1 numbered its shards."""


def migrated(saved: dict[str, Any]) -> Saved:
    """From the decoded manifest of a format-1 file."""
    arguments, info = dict(saved["arguments"]), dict(saved["info"])
    said = saved["warnings"]
    if arguments["covariates"] is not None:
        arguments["covariates"] = _with_levels_apart(arguments["covariates"])
    if "groups" in arguments:
        arguments["groups"] = tuple(
            effect
            if effect.groups is None
            else replace(effect, groups=_with_levels_apart(effect.groups))
            for effect in arguments["groups"]
        )
    if saved["model"] == "Linear" and isinstance(arguments["y"].dtype, pd.CategoricalDtype):
        arguments["y"] = arguments["y"].astype(float)  # its codes were fitted as amounts
    if scales := info.pop("standardized", None):
        arguments["standardize_within"] = _scales(scales, arguments["X"].columns)
        # It went on to say that Python does not scale new samples.
        said = [text for text in said if not text.startswith("X was standardised within")]
    p = arguments["X"].shape[1]
    if arguments["g"] is None:
        arguments["g"] = "n"
    if arguments["prior"] is None:  # the default of that time: `default_prior` may change
        arguments["prior"] = BetaBinomial.expecting(min(5, p / 2), of=p)
    if "y" in arguments:  # a term of the user's own model has one fixed source, and no rule
        arguments["knowledge_rule"] = "best"
    own = _exact if saved["result"] == "ExactPosterior" else _sampled
    shared = {
        "warnings": tuple(said),
        "sources": tuple(SourceFit(**row) for row in info.get("knowledge", [])),
        "command": info.get("command"),
    }
    return Saved(saved["result"], shared | own(saved["arrays"], info), saved["model"], arguments)


def _exact(arrays: dict[str, Array], info: dict[str, Any]) -> dict[str, Any]:
    integrals = None
    if "log_evidence" in arrays:
        integrals = Integrals(arrays["log_evidence"], arrays["variance"], arrays["moments"])
    cores, progressbar = info.get("cores", 1), info.get("progressbar", False)
    return {
        "run": ExactRun(info["subsets"], info["random_seed"], cores, progressbar, _LAYOUT),
        "tallies": tuple(Tally.read(arrays, i) for i in range(len(info["knowledge"]) or 1)),
        "ledger": arrays["ledger"],
        "integrals": integrals,
        "fitted": info["fitted"],
    }


def _sampled(arrays: dict[str, Array], info: dict[str, Any]) -> dict[str, Any]:
    drawn = ("subset", "beta", "fixed", "effects", "covariance", "sigma", "g")
    ran = ("chains", "draws", "tune", "thin", "seed", "precision", "stopped")
    diagnosed = {name: arrays[name] for name in ("mcse", "ess", "r_hat", "moved")}
    sources = range(len(info["knowledge"]))
    return {
        "run": SampledRun(**{name: info[name] for name in ran if name in info}),
        "draws": Draws(
            **{name: arrays[name] for name in drawn}, parameters=np.empty((len(arrays["g"]), 0))
        ),
        "errors": Errors(
            **diagnosed, largest_mcse=info["largest_mcse"], largest_r_hat=info["largest_r_hat"]
        ),
        "curves": tuple(arrays[f"curve_{i}"] for i in sources if f"curve_{i}" in arrays),
        "explanations": np.empty((0, 0), int),
        "latent": arrays.get("latent"),
    }


def unsaid(model: Candidates) -> tuple[str, ...]:
    """Warnings about a model that was fitted in silence, and would now be refused."""
    return tuple(text for text in model.warnings if text.startswith(origin.LOST))


def _with_levels_apart(table: pd.DataFrame) -> pd.DataFrame:
    """Format 1 had draws for each name: 1 and "1.0" were two levels. As text they stay so."""
    table = table.copy()
    for name, column in table.items():
        if column.infer_objects().dtype.kind == "O":
            names = [level_name(label) for label in column]
            if len(set(names)) > len(Levels(column).names):
                table[name] = names
    return table


def _scales(scales: dict[str, Any], columns: pd.Index) -> Scales:
    """The command line kept these beside X, which it had scaled, but not each row's study."""
    names = list(scales["mean"])
    mean, sd = (np.array([scales[key][name] for name in names]) for key in ("mean", "sd"))
    unscaled = np.zeros(mean.shape[1], bool)
    return Scales(scales["within"], names, columns, mean, np.where(sd > 0, sd, np.inf), unscaled)
