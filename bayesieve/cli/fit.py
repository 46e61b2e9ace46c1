"""`bayesieve fit`."""

import shlex
from argparse import Namespace
from dataclasses import replace

import pandas as pd

import bayesieve as bs
from bayesieve.cli.engine import run, run_options, sampler_options
from bayesieve.cli.inputs import encoding_of
from bayesieve.cli.messages import INTERRUPTED
from bayesieve.cli.model import build_model
from bayesieve.cli.output import check_free, unused, write_csv
from bayesieve.inference.results.effect_sizes import as_ratios
from bayesieve.inference.results.pathways import membership
from bayesieve.inference.results.posterior import Posterior
from bayesieve.inference.results.shared_signal import SHARED
from bayesieve.models.checks import listing, probability
from bayesieve.models.knowledge import Pathways
from bayesieve.models.model import Regression


def fit(options: Namespace) -> int:
    """Fit the model that the options describe, and write its files."""
    folder, names = options.output, _outputs(options)
    inputs = options.table, options.outcome, options.pathways, options.network, options.sets
    check_free([folder / name for name in names], options.overwrite, (*inputs, options.checkpoint))
    probability("--fdr", options.fdr)
    model = build_model(options)
    sets = _sets(options, model)
    print(model, flush=True)
    post = run(model, options)
    post = replace(post, command=shlex.join(["bayesieve", *options.words]))
    is_interrupted = post.info.get("stopped") == "interrupt"

    if not options.overwrite and any((folder / name).exists() for name in names):
        folder = unused(folder.resolve())  # another job has written there in the meantime
    folder.mkdir(parents=True, exist_ok=True)
    post.save(folder / "result.nc")
    table, selected = post.summary(), post.select(options.fdr).index
    table = table.assign(selected=table.index.isin(selected), **post.explain().drop(columns="pip"))
    write_csv(table.rename_axis("column"), folder / "summary.csv")
    write_csv(_effects(post, model).rename_axis("column"), folder / "effects.csv")
    if "pathways.csv" in names:
        write_csv(post.pathways(sets), folder / "pathways.csv")
    found = None
    if options.sensitivity and not is_interrupted:
        found = bs.sensitivity(post, **run_options(options), **sampler_options(options))
        write_csv(found.pip.rename_axis("column"), folder / "sensitivity.csv")
    bs.write_report(post, folder / "report.html", options.fdr, pathways=sets, sensitivity=found)
    print(f"\n{post.description}\n{table[['pip', 'mcse']].head(10).round(4).to_string()}\n")
    print(f"Selected at a false discovery rate of {options.fdr:g}: {listing(selected) or 'none'}.")
    if selected.empty and post.something_matters:
        print(f"{SHARED} See log_bf_alone in summary.csv.")
    print(f"Wrote {', '.join(str(path) for name in names if (path := folder / name).exists())}.")
    return INTERRUPTED if is_interrupted else 0


def _outputs(options: Namespace) -> list[str]:
    asked = {
        "pathways.csv": options.sets or options.pathways,
        "sensitivity.csv": options.sensitivity,
    }
    tables = [name for name, wanted in asked.items() if wanted]
    return ["summary.csv", "effects.csv", *tables, "result.nc", "report.html"]


def _sets(options: Namespace, model: Regression) -> Pathways | None:
    """Those of --sets. If they match no column, that is said before the fit."""
    if not options.sets:
        return None
    sets = bs.read_gmt(options.sets, encoding=encoding_of(options, options.sets))
    membership(model, sets)
    return sets


def _effects(post: Posterior, model: Regression) -> pd.DataFrame:
    """With the odds, rate or hazard ratios beside the coefficients, if the family has them."""
    table = post.effects()
    if (name := model.family.ratio) is None:
        return table
    ratios = as_ratios(table)
    headings = {name: "mean", f"{name} lower": "lower", f"{name} upper": "upper"}
    return table.assign(**{heading: ratios[part] for heading, part in headings.items()})
