"""What the models accept, match up, warn about and refuse."""

import copy

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import bayesieve as bs

ROWS = pd.Index([f"s{i}" for i in range(30)])
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(30, 4)), ROWS, list("abcd"))
Y = pd.Series(np.arange(30) % 2, ROWS, name="y")
STUDY = pd.Series(np.repeat(list("ABC"), 10), ROWS, name="study")
W = pd.DataFrame({"age": RNG.normal(50, 9, 30), "site": list("uvw") * 10}, ROWS)

TABLES = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda frame: frame.astype(object),
    "polars": pl.from_pandas,
    "anndata": anndata.AnnData,
    "sparse anndata": lambda frame: anndata.AnnData(
        sparse.csr_matrix(frame.to_numpy()), obs=frame[[]], var=frame.T[[]]
    ),
}
PLAIN = {
    "array": pd.DataFrame.to_numpy,
    "lists": lambda frame: frame.to_numpy().tolist(),
    "sparse": lambda frame: sparse.csr_array(frame.to_numpy()),
}

both_models = pytest.mark.parametrize("Model", [bs.Linear, bs.ProbitMixed])


@both_models
@pytest.mark.parametrize("kind", TABLES | PLAIN)
def test_every_kind_of_table_gives_the_same_model(Model, kind):
    convert = (TABLES | PLAIN)[kind]
    model = Model(convert(X), Y, groups=STUDY)
    assert model.X.index.equals(ROWS)
    assert model.columns.tolist() == (list("abcd") if kind in TABLES else [0, 1, 2, 3])
    assert np.array_equal(model.design.training.X, X)
    for count in (1, 4, 7):
        new = model.design.new_rows(convert(X[:count]), STUDY[:count])
        assert np.array_equal(new.X, X[:count])
        assert new.index.equals(ROWS[:count])


@pytest.mark.parametrize("vector", [list, np.array, pl.Series, pd.Categorical])
def test_every_kind_of_vector_serves_as_y_and_as_groups(vector):
    model = bs.ProbitMixed(X, vector(Y.tolist()), vector(STUDY.tolist()))
    assert model.response.tolist() == Y.tolist()
    assert model.factors[0].codes.tolist() == np.repeat([0, 1, 2], 10).tolist()
    assert model.design.new_rows(X[:2], vector(["C", "new"])).factors[0].codes.tolist() == [2, -1]


@pytest.mark.parametrize("store", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_views_and_backed_files_give_their_values(tmp_path, store):
    cells = anndata.AnnData(store(X.to_numpy()), obs=X[[]], var=X.T[[]])
    cells.layers["log"] = cells.X
    cells.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    for table in (cells[:, :3], cells[:, :3].X, cells[:, :3].layers["log"], backed[:, :3]):
        assert np.array_equal(bs.Linear(table, Y).design.training.X, X.iloc[:, :3])
    for table in (backed, backed.X):
        assert np.array_equal(bs.Linear(table, Y).design.training.X, X)
    assert np.array_equal(bs.Linear(X, Y).design.new_rows(backed[3:5]).X, X[3:5])
    with pytest.raises(bs.InputError, match=r"without \.X"):
        bs.Linear(anndata.AnnData(obs=X[[]], var=X.T[[]]), Y)


def test_arrow_backed_labels_serve_in_every_role():
    plain = {"y": Y.map({0: "neg", 1: "pos"}), "groups": STUDY, "covariates": W}
    arrow = {name: table.convert_dtypes(dtype_backend="pyarrow") for name, table in plain.items()}
    want, model = (bs.ProbitMixed(X, positive="pos", **given) for given in (plain, arrow))
    new = model.design.new_rows(X, arrow["groups"], arrow["covariates"])
    assert np.array_equal(model.response, Y) and np.array_equal(new.W, want.design.training.W)
    assert np.array_equal(new.factors[0].codes, want.factors[0].codes)


def arrow_category(codes):
    return pd.arrays.ArrowExtensionArray(pa.array(codes).dictionary_encode())


@pytest.mark.parametrize("kind", [pd.Categorical, arrow_category])
def test_a_category_with_integer_codes_is_never_an_amount(kind):
    codes = pd.Series(kind([10, 2, 1] * 10), ROWS, name="e")
    assert bs.Linear(X, Y, covariates=codes).design.covariate_names.tolist() == ["e[10]", "e[2]"]
    slopes = bs.RandomEffect(STUDY, slopes=codes)
    assert bs.Linear(X.assign(e=codes), Y).design.coded[-2:].str.startswith("e[").all()
    for role in ({"y": codes}, {"groups": slopes}):
        with pytest.raises(bs.InputError, match=r"'e' of .* is a category with 3 levels"):
            bs.Linear(**({"X": X, "y": Y} | role))
    assert np.array_equal(bs.Linear(X.assign(e=kind(Y.tolist())), W["age"]).X["e"], Y)


def test_polars_covariates_are_coded_as_pandas_ones():
    model = bs.Linear(X, Y, covariates=pl.from_pandas(W))
    assert model.design.covariate_names.tolist() == ["age", "site[v]", "site[w]"]
    new = model.design.new_rows(X[:2], covariates=pl.from_pandas(W[:2][["site", "age"]]))
    assert np.array_equal(new.W, model.design.training.W[:2])


@pytest.mark.parametrize("kind", TABLES)
def test_new_columns_are_matched_by_name(kind):
    model = bs.Linear(X, Y)
    assert np.array_equal(model.design.new_rows(TABLES[kind](X.assign(e=1.0)[list("edcba")])).X, X)
    with pytest.raises(bs.InputError, match="lacks the training columns 'b'"):
        model.design.new_rows(TABLES[kind](X.rename(columns={"b": "B"})))


def test_extra_new_columns_may_hold_anything():
    assert np.array_equal(bs.Linear(X, Y).design.new_rows(X.assign(note="text", gap=np.nan)).X, X)


def test_one_new_row_and_one_column_have_the_right_shapes():
    model = bs.Linear(X, Y)
    for row in (X.iloc[3], X.iloc[3][::-1], X.iloc[3].to_numpy(), X.iloc[3].tolist()):
        assert np.array_equal(model.design.new_rows(row).X, X.iloc[[3]])
    single = bs.Linear(X["a"], Y, groups=["one"] * 30)
    assert single.design.matrix().shape == (1, 30)
    for new in (X["a"], X[["a"]], X["a"].to_numpy(), X):
        assert np.array_equal(single.design.new_rows(new).X, X[["a"]])


def test_one_new_row_as_a_series_of_a_one_column_model():
    assert np.array_equal(
        bs.Linear(X[["a"]], Y).design.new_rows(X[["a"]].iloc[3]).X, X[["a"]].iloc[[3]]
    )


def test_new_rows_of_one_column_are_matched_to_their_groups_by_label():
    model = bs.Linear(X["a"], Y, groups=STUDY)
    new = model.design.new_rows(X["a"].to_numpy(), STUDY)
    assert new.factors[0].codes.tolist() == model.factors[0].codes.tolist()


def test_new_data_without_rows_is_refused():
    with pytest.raises(bs.InputError, match="no rows"):
        bs.Linear(X, Y).design.new_rows(X[:0])


@both_models
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_missing_and_infinite_cells_are_named(Model, bad):
    holed = X.copy()
    holed.loc[["s4", "s9"], "c"] = bad
    with pytest.raises(bs.InputError, match=r"X has .* column 'c', rows 's4', 's9'"):
        Model(holed, Y)
    with pytest.raises(bs.InputError, match=r"X_new has .* column 'c', rows 's4', 's9'"):
        Model(X, Y).design.new_rows(holed)
    vector = Y.astype(float).mask(ROWS == "s4", bad)
    for name in ("y", "groups", "covariates"):
        with pytest.raises(bs.InputError, match=rf"{name} has .* rows 's4'"):
            Model(X, **({"y": Y} | {name: vector}))


@pytest.mark.parametrize("kind", ["nullable", "arrow", "object", "polars"])
def test_each_librarys_own_missing_value_is_found(kind):
    with pytest.raises(bs.InputError, match=r"missing .* column 'a'"):
        bs.Linear(TABLES[kind](X.assign(a=X["a"].mask(ROWS == "s2"))), Y)


def test_masked_cells_are_missing():
    with pytest.raises(bs.InputError, match="missing"):
        bs.Linear(np.ma.masked_greater(X.to_numpy(), 1.5), Y)


def test_a_text_column_is_named_with_the_rows_that_are_not_numbers():
    with pytest.raises(bs.InputError, match=r"Column 'b' of X .* 'n.d.', in rows 's7'\."):
        bs.Linear(X.assign(b=X["b"].astype(str).mask(ROWS == "s7", "n.d.")), Y)
    with pytest.raises(bs.InputError, match=r"Column 'study' of y holds text"):
        bs.Linear(X, STUDY)


@pytest.mark.parametrize("column", [pd.date_range("2020", periods=30), X["a"].to_numpy() * 1j])
def test_dates_and_complex_numbers_are_refused(column):
    with pytest.raises(bs.InputError, match="'e'"):
        bs.Linear(X.assign(e=column), Y)


@pytest.mark.parametrize("labels", [(1, 2), (-1, 1), ("neg", "pos")])
def test_other_labels_need_positive(labels):
    y = Y.map(dict(enumerate(labels)))
    with pytest.raises(bs.InputError, match=f"{labels[0]!r} and {labels[1]!r}.*positive="):
        bs.ProbitMixed(X, y)
    model = bs.ProbitMixed(X, y, positive=labels[1])
    assert (model.response.tolist(), model.labels) == (Y.tolist(), labels)
    with pytest.raises(bs.InputError, match="not among"):
        bs.ProbitMixed(X, y, positive="other")


def test_zero_can_be_the_positive_label():
    assert bs.ProbitMixed(X, Y, positive=0).response.tolist() == (1 - Y).tolist()


@pytest.mark.parametrize(
    ("Model", "y", "message"),
    [
        (bs.ProbitMixed, Y * 0, "only one class"),
        (bs.ProbitMixed, STUDY, "3 classes"),
        (bs.Linear, Y * 0 + 2.5, "constant"),
        (bs.Linear, X, "one column"),
        (bs.Linear, Y.to_numpy()[:20], "20 rows, but X has 30"),
    ],
)
def test_a_response_that_cannot_be_used_is_refused(Model, y, message):
    with pytest.raises(bs.InputError, match=message):
        Model(X, y)


@given(st.permutations(range(30)), st.permutations(range(30)), st.permutations(range(30)))
def test_rows_are_matched_by_label(first, second, third):
    model = bs.ProbitMixed(X, Y.iloc[first], STUDY.iloc[second], covariates=W.iloc[third])
    new = model.design.new_rows(X, STUDY.iloc[third], W.iloc[first])
    assert model.response.tolist() == Y.tolist()
    for rows in (model.design.training, new):
        assert rows.factors[0].codes.tolist() == np.repeat([0, 1, 2], 10).tolist()
        assert rows.W[:, 0].tolist() == W["age"].tolist()


@pytest.mark.parametrize("name", ["y", "groups", "covariates"])
def test_labels_that_do_not_match_are_refused(name):
    with pytest.raises(bs.InputError, match=f"Only in X: 's3'. Only in {name}: 'other'"):
        bs.Linear(X, **({"y": Y} | {name: Y.rename({"s3": "other"})}))


def test_repeated_row_labels_are_taken_only_in_the_same_order():
    twice, y = X.rename({"s1": "s0"}), Y.rename({"s1": "s0"})
    assert bs.Linear(twice, y).response.tolist() == Y.tolist()
    with pytest.raises(bs.InputError, match="labels repeat: 's0'"):
        bs.Linear(twice, y[::-1])


def test_repeated_column_names_are_listed():
    with pytest.raises(bs.InputError, match="repeats the column names 'a', 'b'"):
        bs.Linear(X.set_axis(list("abab"), axis=1), Y)


@both_models
@pytest.mark.parametrize("value", [0.0, 0.1, 1e9 / 3])
def test_a_constant_column_is_named_in_a_warning(Model, value):
    with pytest.warns(bs.BayesieveWarning, match="constant.*'flat'") as caught:
        model = Model(X.assign(flat=value), Y)
    assert caught[0].filename == __file__
    assert not model.design.matrix()[-1].any()
    assert model.warnings == (str(caught[0].message),)


@pytest.mark.parametrize(
    ("table", "size", "largest"),
    [(X, 5, 4), (X.assign(e=X["a"] + X["b"]), 5, 4), (RNG.normal(size=(8, 20)), 10, 7)],
)
def test_too_large_a_size_is_refused_with_the_largest_that_works(table, size, largest):
    y = np.arange(len(table)) % 2
    with pytest.raises(bs.InputError, match=f"largest size that works is {largest}"):
        bs.ProbitMixed(table, y, prior=bs.FixedSize(size))
    assert list(bs.ProbitMixed(table, y, prior=bs.FixedSize(largest)).sizes) == [largest]


def test_covariates_leave_the_prior_over_the_columns_unchanged():
    plain, adjusted = (
        bs.Linear(X, Y, prior=bs.BetaBinomial(1, 3), covariates=c) for c in (None, W)
    )
    assert np.array_equal(plain.subset_prior.by_size, adjusted.subset_prior.by_size)


def test_covariates_must_come_with_new_rows_at_known_levels():
    model = bs.Linear(X, Y, covariates=W)
    with pytest.raises(bs.InputError, match="needs the new rows' covariates"):
        model.design.new_rows(X)
    with pytest.raises(bs.InputError, match="'site' has levels not seen in training: 'z'"):
        model.design.new_rows(X, covariates=W.assign(site="z"))
    with pytest.raises(bs.InputError, match="identifier"):
        bs.Linear(X, Y, covariates=ROWS.to_series())


def test_studies_on_other_scales_get_a_warning_that_the_remedy_removes():
    shifted = X.mul(STUDY.map({"A": 1, "B": 20, "C": 1}), axis=0).add(STUDY.eq("C") * 9, axis=0)
    with pytest.warns(bs.BayesieveWarning, match="different scales.*standardize_within"):
        bs.ProbitMixed(shifted, Y, STUDY)
    mended = bs.standardize_within(shifted, STUDY[::-1])
    assert np.allclose(mended, X.groupby(STUDY).transform(lambda x: (x - x.mean()) / x.std()))
    assert not bs.ProbitMixed(mended, Y, STUDY).warnings


def test_too_large_a_table_is_refused_before_it_is_made_dense():
    with pytest.raises(bs.InputError, match="above the limit"):
        bs.Linear(sparse.coo_array((100_000, 100_000)), Y)


@pytest.mark.parametrize(
    "bad",
    [{"g": 0}, {"g": "p"}, {"g": np.nan}, {"prior": 3}, {"variance_prior": 1}, {"groups": "study"}],
)
@both_models
def test_a_bad_setting_is_named(Model, bad):
    with pytest.raises(bs.InputError, match=next(iter(bad))):
        Model(X, Y, **bad)


@both_models
@pytest.mark.parametrize("plain", [False, True])
def test_the_model_and_the_callers_data_are_independent(Model, plain):
    given = {"X": X, "y": Y, "groups": STUDY, "covariates": W[["age"]]}
    given = {k: v.to_numpy(copy=True) if plain else v.copy() for k, v in given.items()}
    before = copy.deepcopy(given)
    model = Model(**given)
    model.design.new_rows(given["X"], given["groups"], given["covariates"])
    for name, table in given.items():
        assert np.array_equal(table, before[name])
        table[:] = np.asarray(table)[::-1].copy()
    again = model.replace()
    assert np.array_equal(again.design.training.X, X)
    assert np.array_equal(again.design.training.W, W[["age"]])
    assert again.response.tolist() == Y.tolist()
    assert again.factors[0].codes[0] == 0


@both_models
def test_a_model_on_some_rows_is_the_model_built_from_them(Model):
    model, rows = Model(X, Y, groups=STUDY, covariates=W), np.arange(18)
    part = model.replace(**model.design.samples(rows), y=Y.iloc[rows])
    direct = Model(X[:18], Y[:18], groups=STUDY[:18], covariates=W[:18])
    assert repr(part) == repr(direct)
    assert np.array_equal(part.design.matrix(), direct.design.matrix())
