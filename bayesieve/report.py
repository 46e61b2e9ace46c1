"""One self-contained HTML page about a result."""

import base64
import io
import math
import platform
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from bayesieve import plots
from bayesieve.inference.results.effect_sizes import as_ratios
from bayesieve.inference.results.pathways import bayes_factor_text, own_pathways
from bayesieve.inference.results.posterior import LEADING, Posterior
from bayesieve.inference.results.predictive_check import Grouping
from bayesieve.inference.results.shared_signal import SHARED, STRONG
from bayesieve.inference.running.checkpoint import PathLike, atomically
from bayesieve.inference.sampling.result import SampledPosterior
from bayesieve.inference.sensitivity import Sensitivity
from bayesieve.models.knowledge import Pathways
from bayesieve.models.model import Regression

_LIBRARIES = ("bayesieve", "pymc", "arviz", "numba", "numpy", "scipy", "pandas")
_MOST_ROWS = 200  # of the table of columns, however many are selected
_EFFECTS = 10  # the fewest columns whose effects are shown
_WIDEST_LOG = 20.0  # of a ratio per unit. Beyond it, in tiny units, coefficients read better
_DRAWING = threading.Lock()  # matplotlib has one set of settings for all threads


def write_report(
    post: Posterior,
    path: PathLike,
    fdr: float = 0.1,
    comparison: pd.DataFrame | None = None,
    *,
    pathways: Pathways | None = None,
    sensitivity: Sensitivity | None = None,
) -> None:
    """Write a result's selection, effects, checks, settings and versions as one HTML file.

    Parameters
    ----------
    post
        The result of either engine.
    path
        The file. It needs no other file, no script and no network.
    fdr
        The false discovery rate at which the list of columns is cut.
    comparison
        A table from `bs.compare`, to show as a check of the sampler.
    pathways
        Sets of columns to rank, as for `post.pathways`. By default, those in the model's knowledge.
    sensitivity
        What `bs.sensitivity` found, to show how the probabilities depend on the prior.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> bs.write_report(bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"])), "akt.html")
    """
    model = post.model
    summary, selected = post.summary(), post.select(fdr)
    tables = _tables(post, len(selected), pathways)
    images = _images(post, comparison) | _images_of_tables(post, tables, sensitivity)
    page = _template().render(
        post=post,
        response=model.response_name if isinstance(model, Regression) else None,
        labels=(model.labels or ()) if isinstance(model, Regression) else (),
        family=model.family if isinstance(model, Regression) else None,
        sampled=isinstance(post, SampledPosterior),
        fdr=fdr,
        selected=selected,
        leading=summary.head(min(max(LEADING, len(selected)), _MOST_ROWS)),
        sets=post.credible_sets(),
        comparison=comparison,
        images=images,
        tables=tables,
        sensitivity=sensitivity,
        shared=SHARED,
        strong=STRONG,
        most=LEADING,
        settings=_settings(post),
        versions={"Python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
    )
    with atomically(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


@dataclass(frozen=True, eq=False)
class _Tables:
    """What the page shows beside the summary. None is what this result cannot give."""

    effects: pd.DataFrame
    ratios: bool
    explained: pd.DataFrame | None = None
    parameters: pd.DataFrame | None = None
    checks: dict[Grouping, pd.DataFrame] = field(default_factory=dict)
    pathways: pd.DataFrame | None = None


def _tables(post: Posterior, selected: int, sets: Pathways | None) -> _Tables:
    model, design = post.model, post.model.design
    leading = post._leading(min(max(_EFFECTS, selected), _MOST_ROWS))
    count = len(design.covariate_names) if isinstance(model, Regression) else 0
    effects = post.effects().head(count + len(design.terms.columns(leading)))
    tables = _Tables(effects, ratios=False)
    if sets is not None or (own_pathways(model) and not design.terms.parents.size):
        tables = replace(tables, pathways=post.pathways(sets))
    if not isinstance(model, Regression):
        return tables
    if model.family.ratio and not (effects[["lower", "upper"]].abs() > _WIDEST_LOG).any(axis=None):
        tables = replace(tables, effects=as_ratios(effects), ratios=True)
    # The shares of classes are fitted directly, so their histogram could show no fault.
    groupings: list[Grouping] = ["fit", "response"] if model.labels is None else ["fit"]
    checks = {by: post.predictive_check(by) for by in groupings}
    return replace(tables, explained=post.explain(), parameters=post.parameters(), checks=checks)


def _images_of_tables(
    post: Posterior, tables: _Tables, sensitivity: Sensitivity | None
) -> dict[str, str]:
    forest = partial(plots.effects, top=_EFFECTS, ratios=tables.ratios)
    images = {"effects": _image(forest, post, min(len(tables.effects), 2 * LEADING) + 1)}
    if tables.explained is not None:
        images["shared_signal"] = _image(plots.shared_signal, post, rows=12)
    for by in tables.checks:
        images[f"by_{by}"] = _image(partial(plots.predictive, by=by), post, rows=9)
    if tables.pathways is not None:
        rows = min(len(tables.pathways), LEADING) + 2
        images["pathways"] = _image(plots.pathway_table, tables.pathways, rows)
    if sensitivity is not None:
        images["sensitivity"] = _image(
            plots.sensitivity, sensitivity, len(sensitivity.summary()) + 2
        )
    return images


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["number"] = lambda value, form: "–" if pd.isna(value) else f"{value:{form}}"
    environment.filters["digits"] = _digits
    environment.filters["bayes_factor"] = bayes_factor_text
    return environment.get_template("report.html.jinja")


def _digits(value: float, is_ratio: bool = False) -> str:
    """Three digits. A ratio near 1, as per a small unit, has two beyond that 1."""
    if pd.isna(value):
        return "–"
    if 100 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    if is_ratio and 0 < abs(value - 1) < 0.1:
        return f"{value:.{1 - math.floor(math.log10(abs(value - 1)))}f}"
    return f"{value:#.3g}"


def _images(post: Posterior, comparison: pd.DataFrame | None) -> dict[str, str]:
    """The plots that have something to show, by name."""
    model = post.model
    rows = min(len(model.columns), LEADING)
    images = {
        "inclusion": _image(plots.inclusion, post, rows),
        "best_models": _image(plots.best_models, post, rows + 2),
    }
    if len(model.sizes) > 1:
        images["sizes"] = _image(plots.sizes, post, rows=6)
    if model.scores and not post.evidence_curve().empty:
        images["evidence"] = _image(plots.evidence, post, rows=10)
    if any(hasattr(source, "graph") for source in model.knowledge):
        images["network"] = _image(plots.network, post, rows=18)
    if isinstance(post, SampledPosterior):
        images["convergence"] = _image(plots.convergence, post, rows=10)
    if comparison is not None:
        images["comparison"] = _image(plots.comparison, comparison, rows=12)
    return images


def _image(plot: Callable[..., Any], subject: object, rows: int) -> str:
    """A plot as a data URL. Its text stays text, so the browser's fonts draw any script."""
    figure, svg = Figure(plots.figure_size(rows), layout="constrained"), io.BytesIO()
    # This filter touches no other module, so it can stay: taking it back is not thread-safe.
    warnings.filterwarnings("ignore", "Glyph .* missing from", module=r"bayesieve\.report$")
    with _DRAWING, matplotlib.rc_context({"svg.fonttype": "none"}):
        plot(subject, ax=figure.subplots())
        figure.savefig(svg, format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _settings(post: Posterior) -> dict[str, object]:
    """The model's description, its remaining plain arguments, and those of the run."""
    described = post.model.settings()
    run = {key: value for key, value in post.info.items() if not isinstance(value, bool)}
    run["command"] = post.command
    plain = {
        key.replace("_", " "): f"{value:.4g}" if isinstance(value, float) else value
        for key, value in (post.model.arguments() | run).items()
        if isinstance(value, int | float | str)
    }
    for factor in post.model.factors:
        plain[f"variance of {factor.name}"] = (
            f"inverse-gamma{factor.variance_prior}"
            if (wishart := factor.covariance_prior) is None
            else f"inverse-Wishart({wishart[0]}, {wishart[1].tolist()})"
        )
    rest = {key: value for key, value in plain.items() if key not in described}
    return {"model": type(post.model).__name__} | described | rest
