"""Tables of patients, as registries write them and people type them."""

import unicodedata

import numpy as np
import pandas as pd
import pytest

import bayesieve as bs

pytestmark = pytest.mark.filterwarnings("error::bayesieve.BayesieveWarning")


def column(*cells):
    return "id,x\n" + "".join(f"s{i},{cell}\n" for i, cell in enumerate(cells))


def test_cbioportals_comments_are_not_the_header_of_a_table_of_words(read):
    text = "#Tumour\tSex\n#The id\tThe sex\n#STRING\tSTRING\n#1\t1\nCASE\tSEX\na\tF\nb\tM\n"
    assert read(text).to_dict() == {"SEX": {"a": "F", "b": "M"}}
    assert read("#CASE\tSEX\na\tF\nb\tM\n").to_dict() == {"SEX": {"a": "F", "b": "M"}}


def test_tcgas_further_header_rows_are_not_patients(read):
    text = "barcode\tage\nbarcode\tage_at_diagnosis\nCDE_ID:2003301\tCDE_ID:\na\t50\nb\t61\n"
    with pytest.warns(bs.BayesieveWarning, match="describe the columns"):
        assert read(text).to_dict() == {"age": {"a": 50, "b": 61}}


@pytest.mark.parametrize("word", ["[Not Available]", "[not evaluated]", "[Unknown]", "'--"])
def test_the_registries_words_for_a_gap_are_missing(read, word):
    np.testing.assert_array_equal(read(column(1, word, 3))["x"], [1, np.nan, 3])


@pytest.mark.parametrize("code", [-9, -999, 999, "unknown", ".", "<0.5"])
def test_a_likely_code_for_a_gap_is_named_and_can_be_settled(read, code):
    text = column(1, 2, code, 1, code, 2)
    with pytest.warns(bs.BayesieveWarning, match=f"'{code}' in 'x'.*missing="):
        read(text)
    np.testing.assert_array_equal(read(text, missing=code)["x"], [1, 2, np.nan, 1, np.nan, 2])
    assert read(text, missing=[])["x"].notna().all()


def test_a_code_matches_however_it_is_written(read):
    assert read(column(1, "-9.0", "UNKNOWN"), missing=["-9", "Unknown"])["x"].count() == 1
    assert read(column("a", -9, "b"), missing=-9)["x"].count() == 2
    stored = pd.DataFrame({"x": [1, -9, 2]}).to_parquet()
    assert read(stored, "a.parquet", missing=-9)["x"].count() == 2


@pytest.mark.parametrize(
    "cells", [(-9, -4, 3), (99, 99, 64), ("01", "02", 10), ("a", "b", 1), (0, 1, "3+")]
)
def test_ordinary_values_are_not_taken_for_codes(read, cells):
    assert read(column(*cells))["x"].notna().all()


def test_levels_that_differ_in_letter_case_are_one(read):
    text = column("POS", "pos", "neg", "pos", "Neg")
    with pytest.warns(bs.BayesieveWarning, match="POS as pos in x.*match_case"):
        assert read(text)["x"].tolist() == ["pos", "pos", "neg", "pos", "neg"]
    assert read(text, match_case=True)["x"].nunique() == 4
    with pytest.warns(bs.BayesieveWarning, match="match_case"):
        assert set(read(column("St Ives", "St  Ives.", "Ｓt\u00a0Ives"))["x"]) == {"St Ives"}
    assert read(column("AA", "Aa", "aa"))["x"].nunique() == 3


def test_levels_that_differ_in_unicode_form_are_one(read):
    forms = [unicodedata.normalize(form, "Zürich") for form in ("NFD", "NFD", "NFC")]
    assert read(column(*forms))["x"].tolist() == [forms[2]] * 3


def test_outcomes_of_patients_are_not_matched_to_samples_by_a_guess(read):
    text = "Hugo_Symbol\tEntrez_Gene_Id\tTCGA-A1-01\tTCGA-A1-06\nESR1\t2099\t0.5\t1.5\n"
    with pytest.raises(bs.InputError, match=r"the samples 'TCGA-A1-01'.*table of patients"):
        read(text, samples="columns", sample_ids=["TCGA-A1"])
