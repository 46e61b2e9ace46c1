"""`bayesieve fit`."""

import shlex
from argparse import Namespace
from dataclasses import replace

import bayesieve as bs
from bayesieve.cli.engine import run
from bayesieve.cli.messages import INTERRUPTED
from bayesieve.cli.model import build_model
from bayesieve.cli.output import check_free, unused, write_csv
from bayesieve.models.checks import listing, probability

_OUTPUTS = ("result.nc", "summary.csv", "report.html")


def fit(options: Namespace) -> int:
    """Fit the model that the options describe, and write its three files."""
    folder = options.output
    inputs = options.table, options.outcome, options.pathways, options.network, options.checkpoint
    check_free([folder / name for name in _OUTPUTS], options.overwrite, inputs)
    probability("--fdr", options.fdr)
    model = build_model(options)
    print(model, flush=True)
    post = run(model, options)
    post = replace(post, command=shlex.join(["bayesieve", *options.words]))

    if not options.overwrite and any((folder / name).exists() for name in _OUTPUTS):
        folder = unused(folder.resolve())  # another job has written there in the meantime
    folder.mkdir(parents=True, exist_ok=True)
    result, summary, report = (folder / name for name in _OUTPUTS)
    post.save(result)
    table, selected = post.summary(), post.select(options.fdr).index
    write_csv(table.assign(selected=table.index.isin(selected)).rename_axis("column"), summary)
    bs.write_report(post, report, options.fdr)
    print(f"\n{post.description}\n{table[['pip', 'mcse']].head(10).round(4).to_string()}\n")
    print(f"Selected at a false discovery rate of {options.fdr:g}: {listing(selected) or 'none'}.")
    print(f"Wrote {summary}, {result} and {report}.")
    return INTERRUPTED if post.info.get("stopped") == "interrupt" else 0
