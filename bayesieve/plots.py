"""Plots of a result. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from bayesieve.inference.results.pathways import bayes_factor_text
from bayesieve.inference.results.posterior import LEADING, Posterior
from bayesieve.inference.results.predictive_check import Grouping
from bayesieve.models.checks import InputError, listing, whole_number
from bayesieve.models.knowledge import MRF, Pathways
from bayesieve.models.model import Regression

if TYPE_CHECKING:
    from bayesieve.inference.sensitivity import Sensitivity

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

_MOST_DOTS = 2000
"""More are drawn as an image, so that a vector file stays small."""

_NAMED_DOTS = 4
"""Of each kind, in a scatter plot of all columns."""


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


def _notes(ax: Axes, texts: Iterable[str], title: str) -> None:
    """One text for each named row, down the right side."""
    side, texts = ax.secondary_yaxis("right"), list(texts)
    side.set_yticks(range(len(texts)), texts)
    side.tick_params(length=0)
    side.spines["right"].set_visible(False)
    side.set_ylabel(title)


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


def sensitivity(found: Sensitivity, top: int = LEADING, ax: Axes | None = None) -> Axes:
    """The range of the `top` columns' probabilities over the priors of `bs.sensitivity`.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> post = bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"]))
    >>> ax = bs.plots.sensitivity(bs.sensitivity(post))
    """
    summary, settings = found.summary(top), found.settings
    pip, rows = found.pip.head(top), np.arange(len(summary))
    ax, handles = _axes(ax, len(rows) + 2), {}
    other_g = (settings["g"] != settings["g"].iloc[0]).to_numpy()
    other_size = ~other_g & (np.arange(len(settings)) > 0)
    kinds = ("other sizes", other_size, -0.17, "C0"), ("other g", other_g, 0.17, "C1")
    for name, which, shift, colour in kinds:
        if which.any():
            values = pip.loc[:, which].assign(fitted=summary["pip"])
            ax.hlines(rows + shift, values.min(axis=1), values.max(axis=1), colour, linewidth=1)
            dots = ax.plot(pip.loc[:, which].to_numpy(), rows + shift, ".", color=colour)
            handles[name] = dots[0]
    handles["as fitted"] = ax.plot(summary["pip"], rows, "k|", markersize=11, markeredgewidth=2)[0]
    _name_rows(ax, summary.index)
    ax.axvline(0.5, color="0.7", linestyle=":", zorder=0)
    ax.set(xlim=_LIMITS, xlabel=_PIP)
    _legend(ax, list(handles.values()), handles)
    return ax


def effects(
    post: Posterior,
    top: int = LEADING,
    level: float = 0.95,
    ratios: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """A forest plot of `post.effects`: the covariates, and the `top` columns given inclusion.

    A column that is more probably out than in is grey and hollow. A factor has a row per level.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> ax = bs.plots.effects(bs.exact(bs.Linear(cells[["ERK", "PKA", "RAF"]], cells["AKT"])))
    """
    model = post.model
    family = model.family if isinstance(model, Regression) else None
    covariates = len(model.design.covariate_names) if family else 0
    columns = model.design.terms.columns(post._leading(whole_number("top", top, 1)))
    table = post.effects(level, ratios).head(covariates + len(columns))
    ax, rows = _axes(ax, len(table) + 1), np.arange(len(table))
    is_in = table["pip"].to_numpy() > 0.5
    colours = np.where(is_in, "C0", "0.55").tolist()
    ax.hlines(rows, table["lower"], table["upper"], colours, linewidth=1.5)
    faces = np.where(is_in, "C0", "white").tolist()
    ax.scatter(table["mean"], rows, 28, faces, marker="s", edgecolors=colours, zorder=3)
    for row in rows[table["mean"].isna()]:
        place = ax.get_yaxis_transform()
        ax.text(0.02, row, "too seldom in to tell", color="0.55", va="center", transform=place)
    ax.axvline(int(ratios), color="0.3", linewidth=0.8, zorder=0)
    if covariates:
        ax.axhline(covariates - 0.5, color="0.85", linewidth=0.8)
    if ratios:
        _ratio_axis(ax)
    _name_rows(ax, table.index)
    chances = [f"{pip:.2f}" if pip >= 0.01 else "< 0.01" for pip in table["pip"].iloc[covariates:]]
    _notes(ax, ["always"] * covariates + chances, "probability")
    what = getattr(family, "ratio", None) if ratios else "coefficient"
    ax.set_xlabel(f"{what} per unit if the column is in, with its {100 * level:g}% interval")
    return ax


def _ratio_axis(ax: Axes) -> None:
    """A logarithmic x axis, with plain numbers however short its range."""
    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    steps = (1,) if decades > 3 else (1, 2, 5) if decades > 1 else (1, 1.5, 2, 3, 5, 7)
    ax.xaxis.set_major_locator(LogLocator(subs=steps) if decades > 0.5 else MaxNLocator(6))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())


def shared_signal(post: Posterior, ax: Axes | None = None) -> Axes:
    """Every column's probability against its evidence on its own, from `post.explain`.

    A column at the lower right goes with the response, but others can do its work.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> ax = bs.plots.shared_signal(bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"])))
    """
    table = post.explain().dropna(subset="log_bf_alone")
    alone, pip = table["log_bf_alone"], table["pip"]
    ax, replaced = _axes(ax, 12), table["stand_in"].notna()
    kinds = ("has a stand-in", replaced, "C1"), ("has none", ~replaced, "C0")
    for label, which, colour in kinds:
        many = len(table) > _MOST_DOTS
        ax.scatter(alone[which], pip[which], 14, colour, label=label, lw=0, rasterized=many)
    if replaced.any():
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderpad=0)
    ax.axvline(0, color="0.7", linestyle=":", zorder=0)
    ax.margins(x=0.12)
    ax.set(ylim=(-0.03, 1.1), xlabel="log Bayes factor of the column on its own", ylabel=_PIP)
    named = table.loc[_leading(pip, _NAMED_DOTS).union(_leading(alone, _NAMED_DOTS), sort=False)]
    width = np.ptp(ax.get_xlim())
    taken: list[tuple[float, float]] = []
    for text, x, y in zip(_texts(named.index), named["log_bf_alone"], named["pip"], strict=True):
        # A name that would lie on another is left out.
        if all(abs(x - a) > 0.14 * width or abs(y - b) > 0.06 for a, b in taken):
            ax.annotate(text, (x, y), (0, 5), textcoords="offset points", ha="center", size="small")
            taken.append((x, y))
    return ax


def pathways(
    post: Posterior, sets: Pathways | None = None, top: int = LEADING, ax: Axes | None = None
) -> Axes:
    """From the prior to the posterior probability that a set holds a selected column.

    It shows the `top` sets of `post.pathways`, by their Bayes factors.

    Examples
    --------
    >>> cells, _, sets = bs.datasets.sachs()
    >>> ax = bs.plots.pathways(bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"])), sets)
    """
    return pathway_table(post.pathways(sets), top, ax)


def pathway_table(table: pd.DataFrame, top: int = LEADING, ax: Axes | None = None) -> Axes:
    """`pathways`, for any rows of the table that `post.pathways` gives.

    Examples
    --------
    >>> cells, _, sets = bs.datasets.sachs()
    >>> table = bs.exact(bs.Linear(cells.drop(columns="AKT"), cells["AKT"])).pathways(sets)
    >>> ax = bs.plots.pathway_table(table[table["size"] > 2])
    """
    table = table[table["size"] > 0].head(whole_number("top", top, 1))
    ax, rows = _axes(ax, len(table) + 2), np.arange(len(table))
    ax.hlines(rows, table["prior"], table["posterior"], "0.75", zorder=0)
    ax.plot(table["prior"], rows, "o", color="0.45", markerfacecolor="white", label="prior")
    ax.plot(table["posterior"], rows, "o", label="posterior")
    ax.plot(table["by_chance"], rows, "|", color="C1", markersize=9, label="a random set")
    _name_rows(ax, table.index)
    factors = zip(table["bayes_factor"], table["at_least"], strict=True)
    _notes(ax, (bayes_factor_text(*pair) for pair in factors), "Bayes factor")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderpad=0)
    ax.set(xlim=_LIMITS, xlabel="probability of a selected member")
    return ax


def predictive(post: Posterior, by: Grouping = "fit", ax: Axes | None = None) -> Axes:
    """The response beside what the model simulates, from `post.predictive_check(by)`.

    Examples
    --------
    >>> cells, _, _ = bs.datasets.sachs()
    >>> post = bs.exact(bs.Linear(cells[["ERK", "PKA"]], cells["AKT"]))
    >>> ax = bs.plots.predictive(post, by="response")
    """
    table, ax = post.predictive_check(by), _axes(ax, 9)
    places = np.arange(len(table))
    band = ax.bar(places, table["upper"] - table["lower"], 0.8, table["lower"], color="#c6dbef")
    band.set_label("95% of simulations")
    ax.hlines(table["expected"], places - 0.4, places + 0.4, "C0", label="expected")
    colours = np.where(table["outside"], "C3", "k").tolist()
    ax.scatter(places, table["observed"], 20, colours, zorder=3)
    ax.plot([], [], "ko", markersize=4, label="observed (red if outside)")
    ax.use_sticky_edges = False
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderpad=0)
    ax.set_xticks(places, _texts(table.index))
    ax.set(xlabel=str(table.index.name), ylabel=str(table.columns.name))
    if table.columns.name == "samples":  # a histogram
        ax.set_yscale("symlog", linthresh=1, linscale=0.4)  # so that the tails show
        ax.set_ylim(-0.2, 1.5 * table[["upper", "observed"]].to_numpy().max())
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    if by == "response":
        plt.setp(ax.get_xticklabels(), rotation=40, ha="right", rotation_mode="anchor")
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
