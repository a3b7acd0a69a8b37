import gzip

import numpy as np
import pytest

from recording import arrays, assert_same, record, refusal, samples, table

CLEAN = "length,weight,kind\n1.5,1200,élan\n-0.25,3,bear\n7,45000.5,élan\n"
X, Y = [[1.5, 1200], [-0.25, 3], [7, 45000.5]], [1, 0, 1]
GERMAN = "length;weight;kind\n1,5;1.200;élan\n-0,25;3;bear\n7;45.000,5;élan\n"
CSV = table("csv", path="t.csv", label="kind")

SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars and spaces": CLEAN.replace(",", " | "),
    "aligned": "# " + CLEAN.replace(",", "   "),
    "decimal commas": GERMAN,
    "stated separator": "sep=;\n" + GERMAN,
    "quoted commas": '"length","weight","kind"\n'
    '"1,5",1200,"élan"\n"-0,25",3,bear\n7,"45000,5",élan',
    "formatted": 'length,weight,kind\n150%,"$1,200",élan\n(0.25),+3,bear\n7E0,"45,000.50",élan\n',
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-32": CLEAN.encode("utf-32"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "a title": 'Animals, by "kind"\n"Draft" copy,,\nkind,all,\n\n' + CLEAN,
    "letter case": CLEAN.replace("length,weight,kind", "Length,WEIGHT,Kind"),
    "spare columns": CLEAN.replace("\n", ",,\n"),
    "pandas' index": "".join(f"{at or ''},{line}\n" for at, line in enumerate(CLEAN.splitlines())),
    "two joined": CLEAN.replace("7,", "\ufefflength,weight,kind\n7,"),
    "another order": "kind,length,weight\nélan,1.5,1200\nbear,-0.25,3\nélan,7,45000.5\n",
    "gzipped": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_however_it_is_saved_it_reads_as_the_clean_one(stoker, content):
    stoker.write("t.csv", content)
    got = samples(stoker, CSV)
    assert_same(got["x"], X)
    assert got["y"] == Y


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a;kind\n1,234;x\n5;y", '"1,234" in row 2, column 1 ("a"), which may be 1234 or 1.234'),
        ("a;kind\n1.234;x\n5;y", "set decimal"),
        ("a;kind\n1,5;x\n\n2.5;y", '"2.5" in row 4, column 1 ("a"), but its decimal mark is ","'),
        ("a,kind\n1,5,x\n2,y\n3,y", "has 3 cells in row 2, but 2 columns"),
        ("a,b,kind\n1,2,x\n3,4,y\n5", "has 1 cells in row 4, but 3 columns"),
        ('a,kind\n1,"x\n2,y\n3,"z"', "a quote in row 2, column 2"),
        ("a,kind\n,x", 'an empty cell in row 2, column 1 ("a")'),
        ("a,kind\n1,NA", '"NA" for a missing value in row 2, column 2'),
        ("a,kind\n2024-01-02,x", 'row 2, column 1 ("a"), which is not a finite number'),
        ("a,kind\n1e39,x", "too large for a float32"),
        ("a,kind\n1,0\n2,1\n3,l", 'the label "l" in row 4, column 2 ("kind"), but most'),
        ("a,kind\n" + "1,0\n2,1\n" * 2 + "4,255", 'the label "255" in row 6'),
        ("1,2,3\n4,kind,5\n6,7,8", "has data in row 1, above row 2"),
        ("a,kind\n" + "".join(f"1,{18 + at % 60}\n" for at in range(600)), "from 18 to 77"),
        ("a,kind\n" + "".join(f"1,{at % 900}\n" for at in range(9000)), "from 0 to 899"),
        ("a,kind\n" + "1,5\n1,10\n1,25\n" * 9, "3 different whole numbers from 5 to 25"),
        ("a,kind\n1,100\n2,200\n3,300", "may be classes or amounts"),
        ("a,kind\n1,Cat\n2,cat", 'the class "Cat" in row 2, column 2 ("kind"), and "cat" in row 3'),
        ("kind,a\nx,1\ny,2\nTotal,3", "looks like a sum"),
        ("kind,a,kind\nx,1,y", "two columns called"),
        ("a;b\n1;2", 'has no column "kind": row 1 has "a", "b"'),
        ("1,2\n3,4", "header = false"),
        ("a,kind\n", "no rows below its header"),
        (b"PK\x03\x04\0\0", "a workbook"),
        (b"a,kind\n1,x\n\0\0\0\0", "line 3 has a zero byte"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_what_is_ambiguous_or_wrong_is_named(stoker, content, cause):
    stoker.write("t.csv", content)
    message = refusal(stoker, CSV)
    assert cause in message
    assert f"{stoker.folder}/t.csv" in message


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("cp1252", "élan"), ("cp1251", "кот"), ("shift_jis", "猫"), ("utf-16-be", "cat")],
)
def test_an_encoding_without_a_mark_must_be_stated(stoker, encoding, word):
    # The rows are many, so that characters lie across the pieces that are converted.
    stoker.write("t.csv", ("a,kind\n1,ant\n" + f"2,{word}\n" * 9000).encode(encoding))
    message = refusal(stoker, CSV)
    assert "set `encoding`" in message
    assert f"line {1 if encoding == 'utf-16-be' else 3} " in message
    stated = table("csv", path="t.csv", label="kind", encoding=encoding, class_names=["ant", word])
    assert samples(stoker, stated, "data.batch_size=5000")["y"] == [0] + [1] * 9000


def test_a_mark_outweighs_a_stated_encoding_and_an_unknown_one_is_refused(stoker):
    stoker.write("t.csv", CLEAN.encode("utf-8-sig"))
    names = "data.train.class_names=['bear', 'élan']"
    assert samples(stoker, CSV, names, "data.train.encoding=cp1251")["y"] == Y
    stoker.write("t.csv", CLEAN)
    assert "can't be read as runes" in refusal(stoker, CSV, "data.train.encoding=runes")


PRICES = np.random.default_rng(0).integers(300, 5000, 15000).tolist()
COUNTS = [0] * 50 + [1] * 30 + [2] * 12 + [3] * 4


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        (PRICES, "float32"),
        (["$5", "$7", "$5"], "float32"),
        ([*COUNTS, 9], "int64"),
        ([*COUNTS, 60], "float32"),
        (list(range(100)) * 3, "int64"),
    ],
    ids=["prices", "currency", "a rare count", "a rare high count", "a hundred classes"],
)
def test_amounts_are_told_from_classes(stoker, labels, dtype):
    stoker.write("t.csv", "a,kind\n" + "".join(f"1,{each}\n" for each in labels))
    got = samples(stoker, CSV, "data.batch_size=5000")["y"]
    assert (got, got[0].dtype) == ([int(str(each).strip("$")) for each in labels], dtype)


def test_a_rare_count_in_an_array_is_no_damage(stoker):
    y = np.array([*COUNTS, 9])
    assert samples(stoker, arrays(stoker, x=y, y=y))["y"] == list(y)


def test_a_row_beyond_the_limit_is_refused(stoker):
    stoker.write("t.csv", b"a,kind\n" + b"1" * (65 << 20))
    assert "more than 64 MiB" in refusal(stoker, CSV)


@pytest.mark.parametrize(
    ("policy", "x", "note"),
    [
        ("drop", [[1, 2]], "rows left out for an empty cell: 2, the first in row 3, column 1"),
        ("-1", [[1, 2], [-1, 3], [4, -1]], "empty cells filled in: 2"),
        ("NaN", [[1, 2], [np.nan, 3], [4, np.nan]], "empty cells filled in: 2"),
    ],
)
def test_empty_cells_follow_the_policy(stoker, policy, x, note):
    stoker.write("t.csv", "a,b,kind\n1,2,x\n,3,y\n4,n/a,x\n")
    assert_same(samples(stoker, CSV, f"data.train.missing={policy}")["x"], x)
    assert note in stoker.run().messages()


@pytest.mark.parametrize(
    ("labels", "options", "y", "dtype"),
    [
        ("2 0 1.0", {}, [2, 0, 1], "int64"),
        ("0.5 2 1", {}, [0.5, 2, 1], "float32"),
        ("1 -1 1", {}, [1, 0, 1], "int64"),
        ("TRUE FALSE true", {}, [1, 0, 1], "int64"),
        ("100 300 200", {"label_kind": "names"}, [0, 2, 1], "int64"),
        ("2 0 1", {"label_kind": "values"}, [2, 0, 1], "float32"),
        ("NA EU eu", {"class_names": ["NA", "AS", "EU"]}, [0, 2, 2], "int64"),
    ],
)
def test_labels_are_classes_names_or_values(stoker, labels, options, y, dtype):
    stoker.write("t.csv", "a,kind\n" + "".join(f"1,{each}\n" for each in labels.split()))
    got = samples(stoker, table("csv", path="t.csv", label="kind", **options))["y"]
    assert (got, got[0].dtype) == (y, dtype)


def test_a_label_that_equals_its_columns_name_is_no_header(stoker):
    stoker.write("t.csv", ",a,kind\n0,5,other\n1,6,kind\n")
    assert_same(samples(stoker, CSV)["x"], [[5], [6]])


def test_numbers_that_are_names_in_only_one_set_are_refused(stoker):
    stoker.write("t.csv", "a,kind\n5,1\n6,2\n")
    valid = table("csv", "valid", path="t.csv", label="kind", label_kind="names")
    assert "may number their classes differently" in refusal(stoker, CSV, valid)


def test_columns_can_be_chosen_with_or_without_a_header(stoker):
    stoker.write("t.csv", CLEAN)
    assert_same(samples(stoker, CSV, "data.train.ignore=length")["x"], np.array(X)[:, 1:])
    stoker.write("t.csv", GERMAN.partition("\n")[2])
    numbered = table("csv", path="t.csv", header=False, label="3", features=["2", "1"])
    assert_same(samples(stoker, numbered)["x"], np.array(X)[:, ::-1])


def test_an_evaluation_set_takes_the_training_sets_columns_and_classes(stoker):
    stoker.write("t.csv", "a,b,kind\n1,2,7\n1,2,x\n1,2,y\n")
    stoker.write("v.csv", "id,B,kind,a\nfirst,20,7,10\n")
    valid = table("csv", "valid", path="v.csv", label="kind")
    got = samples(stoker, CSV, valid, name="valid")
    assert_same(got["x"], [[10, 20]])
    assert got["y"] == [0]
    stoker.write("v.csv", "a,b,kind\n1,2,Y\n")
    assert samples(stoker, CSV, valid, name="valid")["y"] == [2]
    stoker.write("v.csv", "a,b,kind\n1,2,z\n")
    assert 'the class "z", which the training set lacks' in refusal(stoker, CSV, valid)


def test_a_table_may_be_saved_again_before_a_resume_but_not_changed(stoker):
    stoker.write("t.csv", CLEAN)
    record(stoker, CSV)
    stoker.write("t.csv", GERMAN.upper().replace("ÉLAN", "élan").replace("BEAR", "bear"))
    stoker("resume", "run", "train.epochs=2", "data.train.label_kind=names")
    stoker.write("t.csv", CLEAN.replace("1200", "1201"))
    assert "has changed" in stoker("resume", "run", "train.epochs=3", status=2).stderr
