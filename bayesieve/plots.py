"""Plots of a result. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesieve.inference.results.posterior import LEADING, Posterior
from bayesieve.models.checks import InputError, listing, whole_number
from bayesieve.models.knowledge import MRF

_PIP = "posterior inclusion probability"
_LIMITS = (-0.02, 1.02)

_LONGEST_LABEL, _LABEL_START, _LABEL_END = 32, 19, 12
"""A longer name keeps this many characters at either end, so that it leaves room for the plot."""

_MOST_TICKS, _POINTS_PER_LINE = 31, 300
"""More ticks would overlap, and more points would only make the file larger."""

_VISIBLE = 1e-4
"""A bar below this share of the highest could not be seen."""

_STANDS_OUT = 1e-3
"""The probability above which a model is called one of the best."""

_CURVE_DEPTH = 10
"""How far below the peaks the log evidence is shown. A steep tail would flatten them."""


def figure_size(rows: int = 10) -> tuple[float, float]:
    """Width and height, in inches, of a plot that names this many columns down its side."""
    return 7.0, 1.4 + 0.22 * max(rows, 3)


def _axes(ax: Axes | None, rows: int = 10) -> Axes:
    if ax is None:
        ax = plt.subplots(figsize=figure_size(rows), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _texts(names: Iterable[object]) -> list[str]:
    """Names as labels: shortened in the middle, and with no `$` to start a formula."""
    labels = []
    for text in map(str, names):
        if len(text) > _LONGEST_LABEL:
            text = f"{text[:_LABEL_START]}…{text[-_LABEL_END:]}"
        labels.append(text.replace("$", r"\$"))
    return labels


def _leading(pip: pd.Series, top: int) -> pd.Index:
    return pip.sort_values(ascending=False, kind="stable").index[: whole_number("top", top, 1)]


def _name_rows(ax: Axes, names: pd.Index) -> None:
    ax.set_yticks(range(len(names)), _texts(names))
    ax.set_ylim(len(names) - 0.5, -0.5)


def _legend(ax: Axes, handles: list[Any], names: Iterable[object]) -> None:
    ax.legend(handles, _texts(names), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _dots(posts: list[Posterior], top: int, ax: Axes | None) -> tuple[Axes, list[Any]]:
    """Each result's probabilities, with two standard errors, for the columns that lead in any."""
    highest = pd.concat([post.pip for post in posts], axis=1).max(axis=1)
    names = _leading(highest, top)
    ax, handles = _axes(ax, round(len(names) * max(1, len(posts) / 2))), []
    for number, post in enumerate(posts):
        pip, error = post.pip.reindex(names), 2 * post.mcse.reindex(names)
        rows = np.arange(len(names)) + 0.6 * ((number + 0.5) / len(posts) - 0.5)
        bars = np.minimum(error, pip), np.minimum(error, 1 - pip)
        marker = "osD^v"[number % 5]
        handles.append(ax.errorbar(pip, rows, xerr=bars, fmt=marker, markersize=4, capsize=2))
    _name_rows(ax, names)
    ax.axvline(0.5, color="0.7", linestyle=":", zorder=0)
    ax.grid(axis="y", color="0.93")
    ax.set(xlim=_LIMITS, xlabel=f"{_PIP} ± 2 standard errors", axisbelow=True)
    if len(rest := highest.drop(names)):
        title = f"The other {len(rest):,} columns are at or below {rest.max():.2g}"
        ax.set_title(title, loc="left", fontsize="medium")
    return ax, handles


def inclusion(post: Posterior, top: int = LEADING, ax: Axes | None = None) -> Axes:
    """The inclusion probabilities of the `top` columns, with their numerical error.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> ax = bs.plots.inclusion(bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"])))
    >>> ax.get_yticklabels()[0].get_text()
    'ERK'
    """
    return _dots([post], top, ax)[0]


def inclusion_by_prior(
    posts: Mapping[Any, Posterior], top: int = LEADING, ax: Axes | None = None
) -> Axes:
    """The inclusion probabilities of several named results, side by side.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> model = bs.Linear(cells.drop(columns="AKT"), cells["AKT"])
    >>> posts = {f"g = {g}": bs.exact(model.replace(g=g)) for g in (10, 1000)}
    >>> ax = bs.plots.inclusion_by_prior(posts)
    """
    if not isinstance(posts, Mapping) or not posts:
        raise InputError("posts must map a name to each result, as in {'flat': post, ...}.")
    ax, handles = _dots(list(posts.values()), top, ax)
    _legend(ax, handles, posts)
    return ax


def best_models(
    post: Posterior, count: int = 20, top: int = LEADING, ax: Axes | None = None
) -> Axes:
    """Which of the `top` columns each of the `count` most probable models holds.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> ax = bs.plots.best_models(bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"])))
    """
    models, names = post.top_models(count), _leading(post.pip, top)
    held = [[name in model for model in models["columns"]] for name in names]
    ax = _axes(ax, len(names) + 2)
    across, down = np.arange(len(models) + 1) - 0.5, np.arange(len(names) + 1) - 0.5
    ax.pcolormesh(across, down, held, cmap="Blues", vmin=-0.05, vmax=1.3, edgecolor="w", lw=0.5)
    _name_rows(ax, names)
    ticks = np.arange(0, len(models), len(models) // _MOST_TICKS + 1)
    ax.set_xticks(ticks, [f"{p:.2g}" for p in models["probability"].iloc[ticks]], rotation=90)
    ax.set_xlabel("models in order, each with its probability; dark: selected")
    which = (
        "The best" if models["probability"].max() > _STANDS_OUT else "No model stands out: these"
    )
    title = f"{which} {len(models):,} hold {models['probability'].sum():.1%} of the posterior"
    ax.set_title(title, loc="left", fontsize="medium")
    return ax


def sizes(post: Posterior, ax: Axes | None = None) -> Axes:
    """The posterior distribution of the number of selected columns.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> ax = bs.plots.sizes(bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"])))
    """
    mass = post.size_distribution()
    visible = mass[mass > _VISIBLE * mass.max()]
    ax = _axes(ax)
    ax.bar(visible.index, visible)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    limits = max(visible.index[0] - 1.5, -0.5), visible.index[-1] + 1.5
    ax.set(xlim=limits, xlabel="number of selected columns", ylabel="posterior probability")
    return ax


def evidence(post: Posterior, ax: Axes | None = None) -> Axes:
    """The log evidence against the strength λ of each source of knowledge; a star marks the best.

    Examples
    --------
    >>> cells, graph, _ = bs.datasets.sachs()
    >>> model = bs.Linear(cells.drop(columns="AKT"), cells["AKT"], knowledge=bs.MRF(graph))
    >>> ax = bs.plots.evidence(bs.exact(model))
    """
    curves, found = post.evidence_curve().set_index("source"), post.knowledge
    ax, handles = _axes(ax), []
    for source, best in found.iterrows():
        curve = curves[curves.index == source]
        handles += ax.plot(curve["strength"], curve["log_evidence"])
        marker, size = ("*", 14) if best["chosen"] else ("o", 5)
        colour = handles[-1].get_color()
        ax.plot(best["strength"], best["log_evidence"], marker, color=colour, markersize=size)
    if curves.empty:
        ax.set_title("The sampler finds no evidence for a fixed strength", loc="left")
    peaks = found["log_evidence"]
    if ax.get_ylim()[0] < (floor := peaks.min() - _CURVE_DEPTH):
        ax.set_ylim(floor, peaks.max() + 0.08 * (peaks.max() - floor))
    ax.axvline(0, color="0.7", linestyle=":", zorder=0)
    ax.set(xlabel="strength λ (0 ignores the knowledge)", ylabel="log evidence")
    _legend(ax, handles, found.index)
    return ax


def network(
    post: Posterior, graph: nx.Graph[Any] | None = None, top: int = 30, ax: Axes | None = None
) -> Axes:
    """The network among its `top` most probable columns, coloured by inclusion probability.

    `graph` is by default the one in the model's knowledge.

    Examples
    --------
    >>> cells, graph, _ = bs.datasets.sachs()
    >>> ax = bs.plots.network(bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"])), graph)
    """
    if graph is None:
        graph = next((s.graph for s in post.model.knowledge if hasattr(s, "graph")), None)
    if graph is None:
        raise InputError("This model's knowledge has no network. Pass one as graph=.")
    table = MRF(graph).bind(post.model.columns)
    names = _leading(post.pip[table.index > 0], top)
    rows = table.index[post.model.columns.get_indexer(names)]
    shown = nx.from_numpy_array(table.table[np.ix_(rows, rows)])
    ax, places = _axes(ax, 18), _layout(shown)
    for edge in shown.edges:
        ax.plot(*places[list(edge)].T, color="0.75", linewidth=1, zorder=0)
    pip = post.pip.loc[names]
    dots = ax.scatter(
        places[:, 0], places[:, 1], 170, pip, cmap="YlOrRd", vmin=0, vmax=1, edgecolors="0.4"
    )
    for text, (x, y) in zip(_texts(names), places, strict=True):
        ax.annotate(text, (x, y), (0, 9), textcoords="offset points", ha="center", size="small")
    ax.figure.colorbar(dots, ax=ax, label=_PIP, shrink=0.7)
    title = f"{len(names):,} of the {table.matched:,} columns in the network"
    ax.set_title(title, loc="left", fontsize="medium")
    ax.margins(0.1)
    ax.set_axis_off()
    return ax


def _layout(graph: nx.Graph[int]) -> Any:
    """(nodes, 2). Nodes with no path between them keep a little further apart than any others."""
    steps = nx.floyd_warshall_numpy(graph)
    steps[np.isinf(steps)] = steps[np.isfinite(steps)].max() + 1
    apart = {node: dict(enumerate(row)) for node, row in enumerate(np.sqrt(steps))}
    places = nx.kamada_kawai_layout(graph, dist=apart)
    return np.array([places[node] for node in graph])


def convergence(post: Posterior, top: int = 8, ax: Axes | None = None) -> Axes:
    """The running share of draws that hold each of the `top` columns, one line per chain.

    Lines of one colour should meet. An exact result shows its independent draws.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> ax = bs.plots.convergence(bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"])))
    """
    included = post.idata["posterior"]["included"]
    traced = post.pip.loc[_leading(post.pip, included.sizes["candidate"])]
    names, draws = _leading(traced, top), np.arange(1, included.sizes["draw"] + 1)
    ax, handles = _axes(ax, 12), []
    every = len(draws) // _POINTS_PER_LINE + 1
    for number, position in enumerate(traced.index.get_indexer(names)):
        running = included.to_numpy()[:, :, position].cumsum(axis=1) / draws
        lines = ax.plot(draws[::-every], running.T[::-every], color=f"C{number}", linewidth=0.9)
        handles.append(lines[0])
    ax.set(ylim=_LIMITS, xlabel="draw", ylabel="share of draws so far")
    _legend(ax, handles, names)
    return ax


def comparison(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Sampled against exact inclusion probabilities, from the table that `bs.compare` gives.

    Columns that differ by more than three standard errors are named, up to ten of them.

    Examples
    --------
    >>> table = pd.DataFrame({"mcmc": [0.31], "exact": [0.3], "mcse": [0.01], "z": [1.0]})
    >>> ax = bs.plots.comparison(table)
    """
    if lacking := [name for name in ("mcmc", "exact", "mcse", "z") if name not in table]:
        raise InputError(f"The table lacks the columns {listing(lacking)}. Use bs.compare.")
    ax, size = _axes(ax, 14), table["z"].abs()
    ax.axline((0, 0), slope=1, color="0.7", linewidth=1, zorder=0)
    ax.errorbar(table["exact"], table["mcmc"], 2 * table["mcse"], fmt="o", markersize=4, capsize=2)
    far = table.loc[_leading(size[size > 3], 10)]
    for text, x, y in zip(_texts(far.index), far["exact"], far["mcmc"], strict=True):
        ax.annotate(text, (x, y), (5, -3), textcoords="offset points", color="C3", size="small")
    ax.set(xlim=_LIMITS, ylim=_LIMITS, aspect="equal")
    ax.set(xlabel="exact inclusion probability", ylabel="sampled ± 2 standard errors")
    ax.set_title(f"Largest |z|: {size.max():.1f}", loc="left", fontsize="medium")
    return ax
