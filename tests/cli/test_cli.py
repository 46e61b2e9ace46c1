import subprocess
import sys
from pathlib import Path

import anndata
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bayesieve as bs
from bayesieve.cli import main

FIT = "fit data.csv --response y --exclude study er --quiet"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    ids = pd.Index([f"{i:03}" for i in range(60)], name="sample")
    table = pd.DataFrame(rng.normal(size=(60, 4)), ids, ["=1+1", "<script>", "c", "d"])
    table["y"] = 2 * table["=1+1"] + rng.normal(size=60)
    table["er"], table["study"] = np.where(table["y"] > 0, "pos", "neg"), list("ABC") * 20
    table.to_csv("data.csv")
    return table


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("bayesieve.report.write_report", lambda *_: None)


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        returned, printed = main(command.split()), capsys.readouterr()
        assert returned == status, printed.err
        return printed

    return run


def read(path):
    return pd.read_csv(path, index_col=0, converters={0: str})


def test_fit_writes_what_python_gives_and_predict_uses_it(table, run):
    run(f"{FIT} --g 30 --prior uniform --max-size 2 --interactions")
    X, how = table.iloc[:, :4], {"g": 30, "prior": bs.Uniform(2), "interactions": True}
    post = bs.exact(bs.Linear(X, table["y"], **how), progressbar=False)
    summary = read("bayesieve-fit/summary.csv")
    np.testing.assert_allclose(summary["pip"], post.summary()["pip"])
    assert summary.index[0] == "'=1+1" and summary["selected"].iloc[0]
    assert "--max-size 2" in Path("bayesieve-fit/report.html").read_text(encoding="utf-8")
    table.iloc[:3, ::-1].rename(index={"000": "@cmd"}).to_parquet("new.parquet")
    Path("data.csv").unlink()
    run("predict bayesieve-fit/result.nc new.parquet -o out.csv")
    assert list(read("out.csv").index) == ["'@cmd", "001", "002"]
    np.testing.assert_allclose(read("out.csv"), post.predict_interval(X.iloc[:3]))


def test_genes_in_rows_with_the_outcome_in_a_second_table(table, run, no_report):
    table.iloc[:, :5].T.to_csv("genes.tsv.gz", sep="\t")
    table.iloc[::-1, 4:].reindex([*table.index[::-1], "not measured"]).to_csv("clinic.csv", sep=";")
    Path("sets.gmt").write_text("P\t\tc\td\nQ\t\t=1+1\tc\n")
    Path("net.sif").write_text("c pp d =1+1\n")
    run(
        "fit genes.tsv.gz --samples columns --outcome clinic.csv --response y --covariates study "
        "--pathways sets.gmt --network net.sif --strength -1 1 --quiet -o a/b"
    )
    post = bs.load("a/b/result.nc")
    assert list(post.model.columns) == list(table.columns[:4])
    np.testing.assert_array_equal(post.model.y, table["y"])
    assert set(post.knowledge.index) == {"MRF", "PathwayCount", "PathwayDistance"}
    assert "no column 'study'" in run("predict a/b/result.nc genes.tsv.gz --samples columns", 2).err
    run("predict a/b/result.nc data.csv")
    expected = post.predict(table, covariates=table["study"])
    np.testing.assert_allclose(read("bayesieve-predictions.csv")["mean"], expected)


@pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")
def test_predict_standardises_as_the_fit_did(table, run, no_report):
    table.loc[table["study"] == "B", table.columns[:4]] *= 100
    table.to_csv("data.csv")
    run("fit data.csv --response y --exclude er --standardize-within study --quiet")
    post = bs.load("bayesieve-fit/result.nc")
    scaled = table.iloc[:, :4].groupby(table["study"]).transform(lambda x: (x - x.mean()) / x.std())
    expected = bs.exact(bs.Linear(scaled, table["y"]), progressbar=False).predict(scaled)
    np.testing.assert_allclose(post.predict(table, groups=table["study"]), expected)
    command = "predict bayesieve-fit/result.nc new.csv -o out.csv --overwrite"
    for new in (table.iloc[1:2], table.replace({"B": "new study"})):
        new.to_csv("new.csv")
        run(command)
        np.testing.assert_allclose(read("out.csv")["mean"], expected[new.index])
    table.iloc[:6].replace({"B": "new study"}).to_csv("new.csv")
    assert "too few to standardise" in run(command, 2).err


@pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")
def test_two_classes_are_sampled_under_the_probit_model(table, run):
    table.replace({"pos": 2, "neg": 1}).to_csv("data.csv")
    run(
        "fit data.csv --response er --positive 2 --groups study --exclude y --prior fixed:1 "
        "--draws 100 --tune 50 --seed 1 --cores 1 --quiet"
    )
    post = bs.load("bayesieve-fit/result.nc")
    assert post.model.labels == (1, 2) and post.pip.idxmax() == "=1+1"
    table.drop(columns="study").to_csv("new.csv")
    for name, groups in (("data", table["study"]), ("new", None)):
        run(f"predict bayesieve-fit/result.nc {name}.csv -o {name}.out")
        np.testing.assert_allclose(read(f"{name}.out")["probability"], post.predict(table, groups))
    assert (read("new.out")["label"] == 1 + (read("new.out")["probability"] > 0.5)).all()


def test_the_logit_family_is_fitted_and_predicts_as_in_python(table, run, no_report):
    run(
        "fit data.csv --response er --positive pos --family logit --exclude y study "
        "--draws 100 --tune 50 --seed 1 --cores 1 --quiet"
    )
    model = bs.Model(table.iloc[:, :4], table["er"], family="logit", positive="pos")
    want = bs.sample(model, 100, tune=50, cores=1, random_seed=1)
    run("predict bayesieve-fit/result.nc data.csv -o out.csv")
    assert bs.load("bayesieve-fit/result.nc").model.family.name == "logit"
    np.testing.assert_allclose(read("out.csv")["probability"], want.predict(table))


def test_a_level_is_known_whatever_else_its_column_holds(table, run, no_report):
    table["dose"] = ["0.50", "1.0", "none"] * 20
    table.to_csv("data.csv")
    run(f"{FIT} --covariates dose")
    table.iloc[:2].to_csv("new.csv")  # here the column is read as numbers
    run("predict bayesieve-fit/result.nc new.csv -o out.csv")
    expected = bs.load("bayesieve-fit/result.nc").predict(table, covariates=table["dose"])
    np.testing.assert_allclose(read("out.csv")["mean"], expected.iloc[:2])


def assert_fitted(X, y):
    expected = bs.exact(bs.Linear(X, y), progressbar=False).pip
    fitted = bs.load("bayesieve-fit/result.nc")
    assert len(fitted.model.y) == len(y)
    pd.testing.assert_series_equal(fitted.pip, expected, check_names=False)


@pytest.mark.filterwarnings("default::bayesieve.BayesieveWarning")
def test_a_portals_pair_of_files_gives_the_clean_fit(table, run, no_report):
    genes = table.iloc[:, :4].T
    genes = pd.concat([genes, genes.iloc[:1] - 1, genes.iloc[:1].set_axis([""])])
    genes.insert(0, "tau", 1e5)
    genes.to_csv("mrna.txt", sep="\t", index_label="Hugo_Symbol")
    clinic = table[["y"]].iloc[3:].astype(object).assign(site="Köln")
    clinic.iloc[:2, 0] = "[Not Available]", -999
    comments = "#Sample\tY\tSite\n#STRING\tNUMBER\tSTRING\n"
    Path("clinic.txt").write_text(comments + clinic.to_csv(sep="\t"), "utf-16")
    command = "fit mrna.txt --samples columns --outcome clinic.txt --response y --quiet"
    command += " --drop-incomplete rows"
    for named, option in [
        ("--encoding 'utf-16'", "--encoding clinic.txt=utf-16"),
        ("--repeated 'highest'", "--repeated highest"),
        ("pass --missing '-999'; to confirm", "--missing -999"),
    ]:
        assert named in run(command, 2).err
        command += f" {option}"
    assert "'tau', '000', '001', '002'" in run(command).err
    assert_fitted(table.iloc[5:, :4], table["y"].iloc[5:])


@pytest.mark.filterwarnings("default::bayesieve.BayesieveWarning")
def test_samples_without_an_outcome_are_left_out_on_request(table, run, no_report):
    X = table.iloc[:, :4].reset_index(drop=True)
    X.sample(frac=1, random_state=0).to_parquet("x.parquet")
    y = table["y"].reset_index(drop=True).iloc[:-2]
    y.to_csv("y.csv", index_label="id")
    command = "fit x.parquet --outcome y.csv --response y --quiet"
    assert "--drop-incomplete rows" in run(command, 2).err
    assert "those 2 are left out" in run(f"{command} --drop-incomplete rows").err
    assert_fitted(X.iloc[:-2], y)


def test_an_h5ad_file_brings_its_own_outcomes(table, run, no_report):
    X = table.iloc[:, :4]
    cells = anndata.AnnData(X**2, table[["y", "study"]], layers={"log": X.to_numpy()})
    cells.write_h5ad("cells.h5ad")
    run("fit cells.h5ad --layer log --response y --quiet")
    assert_fitted(X, table["y"])


@pytest.mark.parametrize("columns", ["left right", "2 3"])
def test_the_ends_of_a_networks_edges_can_be_named(table, run, no_report, columns):
    Path("net.csv").write_text("db,left,right,score\nKEGG,c,=1+1,1\nGO,c,d,2\n")
    run(f"{FIT} --network net.csv --network-columns {columns} --strength 1")
    knowledge = bs.MRF(nx.Graph([("c", "=1+1"), ("c", "d")]), strength=1)
    model = bs.Linear(table.iloc[:, :4], table["y"], knowledge=knowledge)
    expected = bs.exact(model, progressbar=False).pip
    np.testing.assert_allclose(bs.load("bayesieve-fit/result.nc").pip, expected)


def test_numbered_samples_are_not_fitted_as_a_column(table, run, no_report):
    table.set_axis(pd.RangeIndex(1, 61, name="mouse")).to_csv("data.csv")
    assert "--id mouse" in run(FIT, 2).err
    run(f"{FIT} --id mouse")
    run("predict bayesieve-fit/result.nc data.csv")
    assert read("bayesieve-predictions.csv").index.name == "mouse"
    run(f"{FIT} --no-id --overwrite")
    assert "mouse" in read("bayesieve-fit/summary.csv").index


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "required"),
        ("fit data.csv", "--response"),
        ("fit absent.csv --response y", "No such file"),
        ("fit data.csv --response Y", "no column 'Y'"),
        ("fit data.csv --response y --factors c", "--exclude"),
        ("fit data.csv --response er --exclude y study", "--positive 'pos'"),
        ("fit data.csv --response er --exclude y study --positive yes", "not among"),
        ("fit data.csv --response er --exclude y study --interactions", "linear model"),
        (f"{FIT} --covariates y", "no other role"),
        (f"{FIT} --prior fixed:many", "--prior must be like"),
        (f"{FIT} --prior fixed:9", "largest size that works is 4"),
        (f"{FIT} --g big", "hyper-g"),
        (f"{FIT} --fdr 5", "--fdr"),
        (f"{FIT} --seed -1", "--seed"),
        (f"{FIT} --strength 1", "needs --pathways"),
        (f"{FIT} --network-columns a b", "needs --network"),
        (f"{FIT} --network data.csv", "with --network-columns."),
        (f"{FIT} --encoding other.csv=cp1252", "no file other.csv"),
        (f"{FIT} --layer raw", "--layer is for h5ad"),
        (f"{FIT} --no-id --outcome data.csv", "needs ids"),
        (f"{FIT} --engine exact --draws 5", "--engine sample"),
        (f"{FIT} --outcome data.csv --outcome-id c", "lacks the samples"),
        (f"{FIT} -o data.csv", "Not a directory"),
        ("predict data.csv data.csv", "not a result"),
        ("predict result.nc data.csv -o data.csv --overwrite", "is an input"),
        ("demo -o data.csv", "--overwrite"),
    ],
)
def test_a_mistake_gives_one_line_and_writes_nothing(table, run, command, cause):
    (line,) = run(command, 2).err.splitlines()
    assert line.startswith("bayesieve: error: ") and cause in line
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_earlier_output_is_refused_before_the_fit_starts(table, run, no_report):
    Path("bayesieve-fit").mkdir()
    (earlier := Path("bayesieve-fit/summary.csv")).write_text("mine")
    printed = run(FIT, 2)
    assert "--overwrite" in printed.err and not printed.out and earlier.read_text() == "mine"
    run(f"{FIT} --overwrite")
    assert "pip" in earlier.read_text()


def test_output_that_appears_during_the_fit_is_kept(table, run, no_report, monkeypatch):
    exact = bs.exact

    def slower_than_another_job(model, **how):
        Path("bayesieve-fit").mkdir()
        Path("bayesieve-fit/result.nc").write_text("theirs")
        return exact(model, **how)

    monkeypatch.setattr("bayesieve.exact", slower_than_another_job)
    run(FIT)
    assert Path("bayesieve-fit/result.nc").read_text() == "theirs"
    assert Path("bayesieve-fit-2/result.nc").exists()


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "bayesieve", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--response" in done.stdout and "numpy" in loaded
    assert not loaded & {"pymc", "numba", "matplotlib", "xarray"}
