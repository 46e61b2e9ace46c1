import enum
import json
import subprocess
import sys
import threading
import warnings
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import h5py
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import bayesieve as bs
from bayesieve.inference.enumeration.layout import Layout
from bayesieve.inference.results import guarded_file, manifest
from bayesieve.models.inputs.building import candidates

pytestmark = pytest.mark.filterwarnings("ignore::bayesieve.BayesieveWarning")

DATA = Path(__file__).parents[2] / "data"
RECORDED = {
    "exact": {
        "pip": {"a": 0.9994369, "b": 0.2128386, "c": 0.0016051, "flat": 0.0},
        "predicted": [0.0965326, -1.7156409],
    },
    "sampled": {
        "pip": {"a": 0.97, "b": 0.36, "c": 0.285, "flat": 0.0},
        "predicted": [0.579425, 0.1839902],
    },
}
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(30, 4)), [f"{i:03}" for i in range(30)], ["a/b", "NA", "é", "d"])
Y = X["NA"] + rng.normal(size=30)
LABEL = pd.Series(np.where(Y > 0, "pos", "neg"), X.index, name="er")
SITE = pd.Series(list("xyz") * 10, X.index, name="site/ward")
W = pd.DataFrame({"age": range(30), "arm": pd.cut(rng.normal(size=30), 2), "on": Y > 1}, X.index)
GRAPH, PATHWAYS = nx.path_graph([*X, 7]), {"P": ["a/b", "NA", "é"], 2: ["d", 7]}


def exact(model):
    return bs.exact(model, progressbar=False)


def sample(model):
    return bs.sample(model, draws=50, tune=50, chains=2, cores=1, random_seed=1, progressbar=False)


FITS = {
    "arrays": lambda: exact(bs.Linear(X.to_numpy(), Y.to_numpy(), g="hyper-g")),
    "knowledge and covariates": lambda: exact(
        bs.Linear(
            X,
            Y,
            interactions=True,
            covariates=W,
            prior=bs.Bernoulli(dict(zip(X, [0.1, 0.2, 0.3, 0.4], strict=True)), max_size=2),
            knowledge=[bs.PathwayDistance(PATHWAYS, GRAPH), bs.MRF(GRAPH, strength=(0, 1))],
        )
    ),
    "exact probit": lambda: exact(
        bs.ProbitMixed(X.iloc[:, :2], LABEL, SITE, positive="neg", prior=bs.FixedSize(1))
    ),
    "sampled with random slopes": lambda: sample(
        bs.ProbitMixed(
            X,
            LABEL.astype("category"),
            bs.RandomEffect(SITE, slopes=X[["d"]], covariance_prior=(4, np.eye(2))),
            positive="pos",
        )
    ),
}


@pytest.fixture
def saved(tmp_path):
    exact(bs.Linear(X.assign(flat=1.0), Y)).save(tmp_path / "result.nc")
    return tmp_path / "result.nc"


@pytest.mark.parametrize("fit", FITS)
def test_a_loaded_result_answers_as_the_original(tmp_path, fit):
    post = FITS[fit]()
    post.save(tmp_path / "result.nc")
    back, new = bs.load(tmp_path / "result.nc"), post.model.design.samples(np.arange(5))
    assert type(back) is type(post) and repr(back) == repr(post)
    assert repr(back.model) == repr(post.model) and back.info == post.info
    pd.testing.assert_series_equal(back.model.y, post.model.y)
    for ask in (
        lambda result: result.summary(),
        lambda result: result.top_models(),
        lambda result: result.knowledge,
        lambda result: result.predict_interval(**new),
    ):
        pd.testing.assert_frame_equal(ask(back), ask(post))
    assert back.idata["posterior"].equals(post.idata["posterior"])


@pytest.mark.parametrize("cap", [None, 2])
@pytest.mark.parametrize("knowledge", [None, bs.MRF(nx.path_graph(9))])
def test_a_saved_result_does_not_depend_on_the_layouts_defaults(
    tmp_path, monkeypatch, cap, knowledge
):
    def answers(post):
        tables = post.summary(), post.joint_inclusion(), post.predict_interval(wide[:3])
        return [*tables, post.top_models(), post.idata["posterior"]["coef"].to_dataframe()]

    wide = np.random.default_rng(1).normal(size=(30, 9))
    model = bs.Linear(wide, wide[:, 8] + Y.to_numpy(), prior=bs.Uniform(cap), knowledge=knowledge)
    before = exact(model)
    before.save(tmp_path / "result.nc")
    expected = answers(before)
    monkeypatch.setattr(Layout.__init__, "__defaults__", (3, 1, 4, 5, 5, 1000))
    assert len(exact(model).ledger) > len(before.ledger), "a new fit has other shards"
    for found, wanted in zip(answers(bs.load(tmp_path / "result.nc")), expected, strict=True):
        pd.testing.assert_frame_equal(found, wanted, check_exact=True)


def test_the_result_of_a_bare_term_comes_back(tmp_path):
    term = replace(sample(bs.Linear(X, Y)), model=candidates(X))
    term.save(tmp_path / "term.nc")
    back = bs.load(tmp_path / "term.nc")
    assert type(back.model) is type(term.model)
    pd.testing.assert_frame_equal(back.summary(), term.summary())


def test_arviz_opens_the_file(saved):
    import arviz as az

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        assert "sigma" in az.summary(az.from_netcdf(saved)).index


def test_a_warning_is_issued_once_on_load_and_stays_on_the_result(saved):
    with pytest.warns(bs.BayesieveWarning, match="'flat'") as issued:
        post = bs.load(saved)
    assert [str(warning.message) for warning in issued] == list(post.warnings)
    assert len(issued) == 1


def test_a_failed_save_keeps_the_earlier_file(saved, monkeypatch):
    def fail(self, file, **_):
        file.write(b"half")
        raise OSError("disk full")

    post, before = bs.load(saved), saved.read_bytes()
    monkeypatch.setattr(xr.DataTree, "to_netcdf", fail)
    with pytest.raises(OSError, match="disk full"):
        post.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


FULL_DISK = """
import os, resource, sys, bayesieve as bs
post, path = bs.load(sys.argv[1]), sys.argv[1]
before = open(path, "rb").read()
for room in (0, 5_000, len(before) // 2, len(before) - 1):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, -1))
    try:
        post.save(path)
    except OSError:
        print("raised", open(path, "rb").read() == before, len(os.listdir(os.path.dirname(path))))
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
post.save(path)
print(bs.load(path).pip.equals(post.pip))
"""


def test_on_a_full_disk_save_raises_leaves_nothing_and_works_later(saved):
    pytest.importorskip("resource")
    done = subprocess.run([sys.executable, "-c", FULL_DISK, saved], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "raised True 1\n" * 4 + "True\n"), done.stderr


def test_writes_are_out_of_reach_of_ctrl_c_which_would_crash_hdf5(tmp_path):
    threads = []
    guarded_file.write_guarded(
        tmp_path / "file", lambda _: threads.append(threading.current_thread())
    )
    assert threads and threading.main_thread() not in threads


def test_load_reads_the_new_file_while_the_old_one_is_held_open(saved):
    with xr.open_datatree(saved, engine="h5netcdf"):
        exact(bs.Linear(X, 3 * X["d"] + Y)).save(saved)
        assert bs.load(saved).pip.idxmax() == "d"


class Ward(str, enum.Enum):  # noqa: UP042 (its text and its value sort differently)
    A, B, C = "z", "y", "x"


DAYS = pd.Series(pd.date_range("2020-01-01", periods=3).repeat(10), X.index)
CODES = pd.arrays.ArrowExtensionArray(pa.array([5, 1, 3] * 10).dictionary_encode())
UNUSUAL = {
    "numbers": {"g": Fraction(61, 2), "variance_prior": (Fraction(3), 1)},
    "range": {"knowledge": bs.MRF(GRAPH, strength=range(2))},
    "enum": {"covariates": pd.Series(list(Ward) * 10, X.index, dtype=object)},
    "arrow dates": {"covariates": DAYS.astype("date32[pyarrow]")},
    "arrow category": {"covariates": pd.Series(CODES, X.index)},
    "zone": {"covariates": DAYS.dt.tz_localize("dateutil/Europe/Paris")},
    "date columns": {"X": X.set_axis(pd.period_range("2020", periods=4, freq="M"), axis=1)},
    "multiindex columns": {"X": pd.concat({"rna": X}, axis=1)},
    "standardised": {"standardize_within": DAYS},
}


@pytest.mark.parametrize("case", UNUSUAL)
def test_unusual_arguments_come_back_as_the_same_model(tmp_path, case):
    post = exact(bs.Linear(**({"X": X, "y": Y} | UNUSUAL[case])))
    post.save(tmp_path / "result.nc")
    back, new = bs.load(tmp_path / "result.nc"), post.model.design.samples(np.arange(0, 30, 7))
    assert back.model.design.covariate_names.equals(post.model.design.covariate_names)
    assert list(map(str, back.pip.index)) == list(map(str, post.pip.index))
    pd.testing.assert_series_equal(back.predict(**new), post.predict(**new))


def test_an_object_that_could_not_be_read_back_is_refused_and_the_old_file_kept(saved):
    class Mine(bs.Uniform):
        pass

    before = saved.read_bytes()
    with pytest.raises(bs.InputError, match="holds a Mine"):
        exact(bs.Linear(X, Y, prior=Mine())).save(saved)
    assert saved.read_bytes() == before


def test_a_later_format_is_refused(saved):
    with h5py.File(saved, "r+") as file:
        file["bayesieve"].attrs["format"] = 3
    with pytest.raises(bs.InputError, match="format 3"):
        bs.load(saved)


def test_a_damaged_or_foreign_file_is_refused(saved):
    whole = saved.read_bytes()
    with h5py.File(saved) as file:
        at = file["bayesieve/array_0"].id.get_chunk_info(0).byte_offset + 20
    flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
    foreign = xr.Dataset({"a": ("x", [1])}).to_netcdf(engine="h5netcdf")
    for content in (whole[: len(whole) // 2], flipped, foreign, b"a,b\n", b""):
        saved.write_bytes(content)
        with pytest.raises(bs.InputError, match="not a result saved by bayesieve, or is damaged"):
            bs.load(saved)


@pytest.mark.parametrize("engine", ["exact", "sampled"])
def test_files_of_format_1_still_open(engine):
    post, recorded = bs.load(DATA / f"saved_format_1_{engine}.nc"), RECORDED[engine]
    assert post.pip.to_dict() == pytest.approx(recorded["pip"], abs=1e-6)
    predicted = post.predict(**post.model.design.samples(np.arange(2)))
    assert predicted.tolist() == pytest.approx(recorded["predicted"], abs=1e-6)
    assert "'flat'" in post.warnings[0]


def test_loading_and_predicting_need_neither_pymc_nor_numba():
    script = (
        "import sys, bayesieve as bs\n"
        "for post in map(bs.load, sys.argv[1:]):\n"
        "    post.summary(), post.predict_interval(**post.model.design.samples([0]))\n"
        "print({'pymc', 'numba'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, *DATA.glob("saved_format_1_*.nc")]
    assert len(command) == 5
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "set()\n"


def test_only_known_classes_are_built():
    with pytest.raises(KeyError):
        manifest.decode(["part", "Path", ["dict", ["list"], ["list"]]], None)


labels = st.one_of(st.integers(-(2**63), 2**63 - 1), st.text(), st.booleans())
indexes = st.one_of(
    st.lists(labels, min_size=1).map(pd.Index),
    st.lists(st.text(), min_size=1).map(pd.CategoricalIndex),
    st.lists(st.tuples(st.text(), st.integers(0, 9)), min_size=1).map(pd.MultiIndex.from_tuples),
    st.integers(1, 5).map(lambda n: pd.date_range("2020-01-01", periods=n, tz="UTC", name="day")),
)


@given(indexes)
def test_labels_of_any_kind_come_back(index):
    frame, arrays = pd.DataFrame({0: index.to_flat_index(), "x": 1.5}, index), []
    text = json.dumps(manifest.encode(frame, arrays))
    stored = {f"array_{number}": array for number, array in enumerate(arrays)}
    back = manifest.decode(json.loads(text), stored.get)
    pd.testing.assert_frame_equal(back, frame, check_freq=False)
