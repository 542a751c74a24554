import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_npbn as npbn
from pymc_npbn.io import read_table, write_table

CLEAN = "load,depth,grade\n1250.5,3,low\n-0.125,4,high\n2.375,,None\n"
TABLE = pd.DataFrame(
    {"load": [1250.5, -0.125, 2.375], "depth": [3, 4, np.nan], "grade": ["low", "high", "None"]}
)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, *arguments, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, *arguments, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace("1250", "1.250"),
        SEMICOLONS.replace("1250", "1\N{NO-BREAK SPACE}250"),
        "sep=;\n" + SEMICOLONS,
        "Loads, depths, grades\n\n" + SEMICOLONS,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("1250.5", '"1,250.5"'),
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(",", " , "),
        CLEAN.rstrip(),
        "\N{BYTE ORDER MARK}" + CLEAN,
        "Survey of 2020\n" + CLEAN,
        "Survey of 2020,,\n,,\n" + CLEAN,
    ],
)
def test_files_as_people_save_them(read, text):
    pd.testing.assert_frame_equal(read(text), TABLE, check_exact=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3 has 3 cells, not 2"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "has 4 cells, not 2|holds numbers"),
        ("1.5,2.5\n3.5,4.5\n", "holds numbers where the columns' names should be"),
        ("a,a\n1,2\n", "2 columns are named 'a'"),
        ("a,,c\n1,2,3\n", "column 2 has no name"),
        (
            "a;b\n1.234;1\n5.678;2\n",
            "column 'a': the '.' in '1.234' may mark decimals or thousands",
        ),
        ('a,b\n1.234,"1,2"\n', "may mark decimals or thousands"),
        ('a,b\n"1,234",1\n', "may mark decimals or thousands"),
        ("a\n1\n2\n3\n4\n5\n6\n7 kg\n", "column 'a': '7 kg' in data row 7 is not a number"),
        ("höhe\n1\n".encode("latin-1"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_doubtful_files_name_the_cause(read, text, message):
    with pytest.raises(ValueError, match=f"data.csv: .*({message})"):
        read(text)


def test_the_decimal_mark_can_be_stated(read):
    assert read("a;b\n1.234;1\n", decimal=".")["a"].tolist() == [1.234]
    assert read("a;b\n1.234;1\n", decimal=",")["a"].tolist() == [1234]


def test_a_single_column_may_have_decimal_commas(read):
    assert read("depth\n1,5\n2,25\n")["depth"].tolist() == [1.5, 2.25]


def test_booleans_and_row_names(read):
    table = read(",wet,dry\nx,TRUE,true\ny,False,\n")
    assert table.index.tolist() == ["x", "y"]
    assert table.to_dict("list") == {"wet": [True, False], "dry": [True, None]}


def test_columns_are_matched_to_a_network(read):
    net = npbn.Network()
    net.add_node("Load")
    net.add_node("zone", npbn.Ordinal(["01", "02"], [0.5, 0.5]))
    table = read("LOAD,Zone\n0.5,02\n", net)
    assert table.to_dict("list") == {"Load": [0.5], "zone": ["02"]}


def test_workbooks(tmp_path):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as book:
        TABLE.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
        book.sheets["data"]["A1"] = "Survey"
    pd.testing.assert_frame_equal(read_table(path), TABLE, check_exact=True)
    with pd.ExcelWriter(path, mode="a") as book:
        TABLE[:1].to_excel(book, sheet_name="notes", index=False)
    with pytest.raises(ValueError, match="choose a sheet from 'data', 'notes'"):
        read_table(path)
    assert len(read_table(path, sheet="notes")) == 1


def test_a_spreadsheet_error_is_not_a_blank(tmp_path):
    pd.DataFrame({"x": [*range(9), "#DIV/0!"]}).to_excel(tmp_path / "data.xlsx", index=False)
    with pytest.raises(ValueError, match="column 'x': '#ERROR' in data row 10"):
        read_table(tmp_path / "data.xlsx")


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet"])
def test_damaged_files(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(ValueError, match=name):
        read_table(tmp_path / name)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet"])
def test_frames_are_streamed_with_all_their_digits(tmp_path, suffix):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.standard_cauchy(90) ** 9, "n": rng.poisson(3, 90)})
    table["wet"] = table["x"] > 0
    write_table((table[k : k + 30] for k in (0, 30, 60)), tmp_path / f"out{suffix}")
    pd.testing.assert_frame_equal(read_table(tmp_path / f"out{suffix}"), table, check_exact=True)


def test_formulas_stay_text():
    stream = io.StringIO()
    write_table(pd.DataFrame({"=a": pd.Categorical(["=1+1", "@x"]), "b": [-1.5, 2]}), stream)
    assert stream.getvalue() == '\'=a,b\n"\'=1+1",-1.5\n"\'@x",2\n'


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text("='+-@,;\" ab\n", min_size=1).map(str.strip).filter(bool), min_size=1))
def test_labels_read_back_the_same(tmp_path_factory, labels):
    path = tmp_path_factory.getbasetemp() / "labels.csv"
    table = pd.DataFrame({labels[0]: labels, "x": 0.5})
    write_table(table, path)
    pd.testing.assert_frame_equal(read_table(path), table)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(ValueError, match="every frame must have the columns"):
        write_table(iter([TABLE, TABLE[["load"]]]), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_index_and_two_levels_of_names_are_kept(tmp_path):
    table = pd.DataFrame(
        [[1.5, 2.5]], ["pier"], pd.MultiIndex.from_product([["x"], ["mean", "5%"]])
    )
    write_table(table, tmp_path / "out.csv")
    assert read_table(tmp_path / "out.csv").to_dict("index") == {
        "pier": {"x mean": 1.5, "x 5%": 2.5}
    }


def test_posteriors_go_to_netcdf(tmp_path):
    import xarray as xr

    tree = xr.DataTree.from_dict({"posterior": xr.Dataset({"x": ("draw", [1.0, 2.0])})})
    write_table(tree, tmp_path / "out.nc")
    assert xr.load_datatree(tmp_path / "out.nc").equals(tree)
    with pytest.raises(ValueError, match=r"only as \.nc"):
        write_table(tree, tmp_path / "out.csv")
