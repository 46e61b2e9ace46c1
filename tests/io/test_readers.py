import gzip

import pytest

import bayesieve as bs

GEO = """\
!Series_title\t"A study"

!Sample_title\t"first"\t"second"
!Sample_geo_accession\t"GSM1"\t"GSM2"
!Sample_characteristics_ch1\t"age: 58"\t"er: neg"
!Sample_characteristics_ch1\t"er: pos"\t""
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"
"121_at"\t10.5\t1.234
007\tnull\t
!series_matrix_table_end
"""


@pytest.fixture(params=["plain", "gzipped from Windows"])
def saved(request, tmp_path):
    def saved(text):
        if request.param == "plain":
            (path := tmp_path / "file.txt").write_text(text)
        else:
            content = text.replace("\n", "\r\n").encode("utf-8-sig")
            (path := tmp_path / "file.txt.gz").write_bytes(gzip.compress(content))
        return path

    return saved


def edges(graph):
    return sorted("-".join(sorted(edge)) for edge in graph.edges)


def test_gmt_skips_blank_lines_and_keeps_sets_of_one_name_apart(saved):
    text = "P\tx\tA\tB\t\t\n\nQ\t\tNA\t 007 \tNA\nP\ty\tB\tA\nP\tz\tC\n"
    assert bs.read_gmt(saved(text)) == {"P": ["A", "B"], "Q": ["NA", "007"], "P (2)": ["C"]}


def test_sif_has_several_targets_a_line_and_lone_nodes(saved):
    graph = bs.read_sif(saved("A pp B C\n\nD\nB  pd  A\n"))
    assert edges(graph) == ["A-B", "A-C"] and "D" in graph
    assert edges(bs.read_sif(saved("RAS family\tbinds to\tB\n"))) == ["B-RAS family"]


@pytest.mark.parametrize(
    "text",
    [
        "A\tNA\tRepression\t1\nNA\t007\tUnknown\t2;3\n",
        "source,target\nA,NA\n007,NA\nNA,A\n",
        "# a comment, with a comma\nA NA\nNA 007\n",
        "Exported;today\n\nscore;Gene 1;Gene 2\n0,5;A;NA\n1;NA;007\n",
        "#node1\tnode2\nA\tNA\nNA\t007\n",
        '"","from","to"\n"1","A","NA"\n"2","NA","007"\n',
        '"from" "to"\n"1" "A" "NA"\n"2" "NA" "007"\n',
        '"V1" "V2"\n"1" "A" "NA"\n"2" "NA" "007"\n',
        ",x,y\n0,A,NA\n1,NA,007\n",
        "source,gene1,gene2\nKEGG,A,NA\nKEGG,NA,007\n",
        "source,TF,target\nKEGG,A,NA\nKEGG,NA,007\n",
        "id,BAIT,PREY\n1,A,NA\n2,NA,007\n",
        "protein1 protein2 combined_score\nA NA 900\nNA 007 400\n",
        "PARTICIPANT_A\tINTERACTION_TYPE\tPARTICIPANT_B\nA\tbinds\tNA\nNA\tbinds\t007\n",
    ],
)
def test_edge_lists_with_or_without_a_header(saved, text):
    assert edges(bs.read_edges(saved(text))) == ["007-NA", "A-NA"]


def test_the_ends_of_an_edge_can_be_named(saved):
    path = saved("id,bait,prey\n1,A,B\n")
    assert edges(bs.read_edges(path, columns=("bait", "prey"))) == ["A-B"]
    with pytest.raises(bs.InputError, match="no header"):
        bs.read_edges(path, columns=("bait", "catch"))


BIOGRID = (
    "#BioGRID Interaction ID\tEntrez Gene Interactor A\tEntrez Gene Interactor B\t"
    "Systematic Name Interactor A\tSystematic Name Interactor B\t"
    "Official Symbol Interactor A\tOfficial Symbol Interactor B\n"
    "103\t11\t22\t-\t-\tRAF\tMEK\n117\t22\t33\t-\t-\tMEK\tERK\n"
)
OMNIPATH = (
    "source\ttarget\tsource_genesymbol\ttarget_genesymbol\n11\t22\tRAF\tMEK\n22\t33\tMEK\tERK\n"
)
STRING = (
    "#node1\tnode2\tnode1_string_id\tnode2_string_id\tscore\n"
    "RAF\tMEK\t11\t22\t0.9\nMEK\tERK\t22\t33\t0.4\n"
)


@pytest.mark.filterwarnings("ignore:.*names its nodes in several ways")
@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (BIOGRID, ("Entrez Gene Interactor A", "Entrez Gene Interactor B")),
        (OMNIPATH, ("source", "target")),
        (STRING, (2, 3)),
    ],
)
def test_of_several_pairs_of_names_the_symbols_are_taken(saved, text, ids):
    assert edges(bs.read_edges(saved(text))) == ["ERK-MEK", "MEK-RAF"]
    assert edges(bs.read_edges(saved(text), columns=ids)) == ["11-22", "22-33"]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("A binds B\nB binds C\n", (0, 2)),
        ("1,A,B\n2,B,C\n", (1, 2)),
        ("from,to\nA,B,0.5\nB,C,0.1\n", (0, 1)),
        ("A\t0.5\tB\nB\t0.7\tC\n", (0, 2)),
        ("db,left,right,score\nKEGG,A,B,1\nGO,B,C,2\n", ("left", "right")),
        ("db,left,right\nKEGG,A,B\nGO,B,C\n", ("left", "right")),
    ],
)
def test_ends_in_doubt_are_refused_until_they_are_named(saved, text, columns):
    with pytest.raises(bs.InputError, match="columns="):
        bs.read_edges(saved(text))
    assert edges(bs.read_edges(saved(text), columns)) == ["A-B", "B-C"]


def test_nodes_with_the_names_of_a_header_are_nodes(saved):
    graph = bs.read_edges(saved("gene3,gene1\ngene1,gene2\ngene2,gene4\n"))
    assert edges(graph) == ["gene1-gene2", "gene1-gene3", "gene2-gene4"]


def test_pathway_commons_evidence_is_no_target(saved):
    text = (
        "PARTICIPANT_A\tINTERACTION_TYPE\tPARTICIPANT_B\tINTERACTION_DATA_SOURCE\n"
        "A\tin-complex-with\tB\tReactome\n\nPARTICIPANT\tPARTICIPANT_TYPE\tPARTICIPANT_NAME\n"
        "A\tProteinReference\tA_HUMAN\n"
    )
    assert edges(bs.read_sif(saved(text))) == ["A-B"]


@pytest.mark.parametrize("descriptions", ["na\tna\tna", "\t\t", "first\t\tthird"])
def test_gmx_holds_one_set_a_column(tmp_path, descriptions):
    (path := tmp_path / "sets.GMX").write_text(f"P\tQ\tR\n{descriptions}\nA\tB\tC\n\tD\n")
    assert bs.read_gmt(path) == {"P": ["A"], "Q": ["B", "D"], "R": ["C"]}


def test_gmt_with_weights_or_without_descriptions(saved):
    assert bs.read_gmt(saved("P\t\tA,1.0\tB,0.25\n")) == {"P": ["A", "B"]}
    with pytest.warns(bs.BayesieveWarning, match="where the sets' descriptions belong"):
        bs.read_gmt(saved("P\tA\tB\nQ\tB\tA\tC\n"))


def test_every_reader_takes_an_encoding(tmp_path):
    def saved(text):
        (tmp_path / "a.txt").write_text(text, "utf-16")
        return tmp_path / "a.txt"

    assert bs.read_gmt(saved("TGF-β\t\tA\n"), encoding="utf-16") == {"TGF-β": ["A"]}
    assert edges(bs.read_sif(saved("α pp β\n"), encoding="utf-16")) == ["α-β"]
    assert edges(bs.read_edges(saved("α,β\n"), encoding="utf-16")) == ["α-β"]
    assert bs.read_geo(saved(GEO), encoding="utf-16")[0].shape == (2, 2)


def with_note(*values, field="characteristics_ch1"):
    line = "\t".join([f"!Sample_{field}", *(f'"{value}"' for value in values)])
    return GEO.replace("!series_matrix_table_begin", f"{line}\n!series_matrix_table_begin")


@pytest.mark.parametrize(
    "first", ["arm: a\r", "arm: a\n", "arm:\ra", "arm:\ta", 'arm: "a"', "arm : a"]
)
def test_what_a_geo_cell_holds_does_not_shift_the_later_samples(saved, first):
    assert bs.read_geo(saved(with_note(first, "Arm: b")))[1]["arm"].tolist() == ["a", "b"]


@pytest.mark.parametrize("key", ["title", "geo_accession"])
def test_a_characteristic_is_kept_apart_from_geos_field_of_that_name(saved, key):
    _, samples = bs.read_geo(saved(with_note(f"{key}: case", f"{key}: control")))
    assert samples[key].to_dict() == {"GSM1": "case", "GSM2": "control"}
    assert samples["Sample_title" if key == "title" else "title"].tolist() == ["first", "second"]


def test_an_odd_key_or_byte_does_not_cost_the_series(tmp_path):
    (path := tmp_path / "a.txt").write_text(with_note(": no key", "dose: 5 µg"), "cp1252")
    with pytest.warns(bs.BayesieveWarning, match="encoding='cp1252'"):
        X, samples = bs.read_geo(path)
    assert X.shape == (2, 2) and samples["er"].tolist() == ["pos", "neg"]
    assert bs.read_geo(path, encoding="cp1252")[1].loc["GSM2", "dose"] == "5 µg"


def test_geo_gives_samples_by_probes_and_characteristics_by_key(saved):
    X, samples = bs.read_geo(saved(GEO))
    assert X["121_at"].to_dict() == {"GSM1": 10.5, "GSM2": 1.234}
    assert X["007"].isna().all()
    assert samples["er"].to_dict() == {"GSM1": "pos", "GSM2": "neg"}
    assert samples["age"].fillna(-1).tolist() == [58, -1]


@pytest.mark.parametrize(
    ("reader", "text", "cause"),
    [
        ("read_gmt", "P,x,A,B\n", "line 1.*tabs"),
        ("read_gmt", "\n", "no gene sets"),
        ("read_sif", "A pp B\nA B\n", "line 2.*read_edges"),
        ("read_gmt", "P\tQ\tR\nna\tna\tna\nA\tB\tC\n", "extension .gmx"),
        ("read_sif", "A B 0.9\nC D 0.4\n", "is an edge list"),
        ("read_sif", "A\tB\tRepression\nB\tC\tUnknown\n", "is an edge list"),
        ("read_edges", ",A,B\nA,0,1\nB,1,0\n", "nodes by nodes"),
        ("read_edges", "target,weight\nA,0.5\nB,1\n", "columns="),
        ("read_sif", "A,pp,B\n", "no edges"),
        ("read_edges", "A,B\nC,\nD,E\n", "line 2.*two names"),
        ("read_edges", "source,target\n", "no edges"),
        ("read_geo", "id,A\ns1,1\n", "not a GEO series matrix"),
        ("read_geo", GEO.removesuffix("!series_matrix_table_end\n"), "stops before the end"),
        ("read_geo", GEO.replace("\t1.234", ""), "line 9"),
        ("read_geo", GEO.split('"121_at"')[0] + "!series_matrix_table_end", "no measurements"),
    ],
)
def test_a_faulty_file_is_refused_by_its_cause(saved, reader, text, cause):
    with pytest.raises(bs.InputError, match=cause):
        getattr(bs, reader)(saved(text))
