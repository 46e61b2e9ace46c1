"""One self-contained HTML page about a result."""

import base64
import io
import platform
import threading
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from bayesieve import plots
from bayesieve.inference.results.posterior import LEADING, Posterior
from bayesieve.inference.running.checkpoint import PathLike, atomically
from bayesieve.inference.sampling.result import SampledPosterior
from bayesieve.models.model import Regression

_LIBRARIES = ("bayesieve", "pymc", "arviz", "numba", "numpy", "scipy", "pandas")
_MOST_ROWS = 200  # of the table of columns, however many are selected
_DRAWING = threading.Lock()  # matplotlib has one set of settings for all threads


def write_report(
    post: Posterior, path: PathLike, fdr: float = 0.1, comparison: pd.DataFrame | None = None
) -> None:
    """Write a result's selection, plots, diagnostics, settings and versions as one HTML file.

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

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> bs.write_report(bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"])), "akt.html")
    """
    model = post.model
    summary, selected = post.summary(), post.select(fdr)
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
        images=_images(post, comparison),
        settings=_settings(post),
        versions={"Python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
    )
    with atomically(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["number"] = lambda value, form: "–" if pd.isna(value) else f"{value:{form}}"
    return environment.get_template("report.html.jinja")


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
