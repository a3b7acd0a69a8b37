import csv
import io
import json

import numpy as np
import pytest

from recording import assert_same, joined, record, refusal, samples, table, take_batches

TRAIN = "age,port,sex,y\n20,S,m,0\n40,C,f,1\n20,Q,m,0\n40,S,f,1\n"
CSV = table("csv", path="t.csv", label="y")
VALID = table("csv", "valid", path="v.csv", label="y")
LEARNING = """
[data]
batch_size = 32
workers = 0
train = { plugin = "csv", path = "t.csv", label = "y", missing = 0 }
valid = { split_from = "train", split_size = 0.25 }
[model]
plugin = "mlp"
hidden = [16]
lr = 0.01
[train]
epochs = 15
[runtime]
threads = 1
"""


def rows_of(**columns):
    lines = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def passengers(count=400):
    """The label needs both a category and a number that is far from 0."""
    random = np.random.default_rng(1)
    port, mass = random.choice(list("CQS"), count), random.integers(3000, 6000, count)
    return {
        "PassengerId": range(1, count + 1),
        "Name": [f"Person {at}" for at in range(count)],
        "Ticket": [f"PC {at}" if at % 4 == 0 else 1000 + at for at in range(count)],
        "Cabin": [f"C{at}" if at % 5 == 0 else "" for at in range(count)],
        "port": port,
        "mass": mass,
        "y": np.where(port == "Q", "left", np.where(mass > 4500, "heavy", "light")),
    }


@pytest.mark.parametrize(
    ("options", "first", "second"),
    [
        ([], [-1, 0, 0, 1, 0, 1], [1, 1, 0, 0, 1, 0]),
        (["standardise=false"], [20, 0, 0, 1, 0, 1], [40, 1, 0, 0, 1, 0]),
        (["one_hot=false"], [-1, 2, 1], [1, 0, 0]),
        (["one_hot=false", "categories=age"], [0, 2, 1], [1, 0, 0]),
        (["features=age"], [20], [40]),
        (["features=age", "standardise=true"], [-1], [1]),
    ],
    ids=str,
)
def test_text_becomes_categories_in_their_sorted_order(stoker, options, first, second):
    stoker.write("t.csv", TRAIN)
    got = samples(stoker, CSV, *(f"data.train.{each}" for each in options))
    assert_same(got["x"][:2], [first, second])


def test_an_evaluation_set_is_encoded_as_the_training_set(stoker):
    stoker.write("t.csv", TRAIN)
    stoker.write("v.csv", "y,SEX,port,age\n1,M,S,50\n0,m,Dover,30\n0,m,7,30\n")
    got = samples(stoker, CSV, VALID, name="valid")
    assert_same(got["x"], [[2, 0, 0, 1, 0, 1], [0, 0, 0, 0, 0, 1], [0, 0, 0, 0, 0, 1]])
    assert ': 2, the first "Dover" in row 3, column 3 ("port")' in stoker.run().messages()
    numbered = samples(stoker, CSV, VALID, "data.train.one_hot=false", name="valid")
    assert_same(numbered["x"], [[2, 2, 1], [0, 3, 1], [0, 3, 1]])
    stoker.write("v.csv", "y,sex,port,age\n1,m,S,old\n")
    assert '"old" in row 2, column 4' in refusal(stoker, CSV, VALID)


def test_spellings_are_apart_in_the_training_set_and_matched_in_others(stoker):
    stoker.write("t.csv", "gene,city,y\nAA,Évry,0\nAa,Metz,1\n")
    stoker.write("v.csv", "gene,city,y\nAa,e\u0301vry,0\n")
    assert_same(samples(stoker, CSV, VALID, name="valid")["x"], [[0, 1, 0, 1]])
    assert '"AA" and "Aa" are two categories in the column "gene"' in stoker.run().messages()


def test_a_split_is_encoded_as_its_source(stoker):
    stoker.write("t.csv", TRAIN)
    whole = samples(stoker, CSV)["x"]
    record(stoker, CSV, "data.valid={split_from='train', split_size=2}")
    for part in (joined(take_batches(stoker, name)) for name in ("train", "valid")):
        assert_same(part["x"], [whole[index] for index in part["indices"]])


def test_a_missing_category_follows_the_policy(stoker):
    stoker.write("t.csv", "port,y\nS,0\n?,1\nC,1\n")
    assert '"?" for a missing value in row 3' in refusal(stoker, CSV)
    assert_same(samples(stoker, CSV, "data.train.missing=drop")["x"], [[0, 1], [1, 0]])
    assert_same(samples(stoker, CSV, "data.train.missing=NaN")["x"], [[0, 1], [0, 0], [1, 0]])


def test_a_few_numbers_beside_a_common_text_are_categories(stoker):
    stoker.write("t.csv", rows_of(children=[0, 1, 2, "3+"] * 6, y=[0, 1] * 12))
    assert_same(samples(stoker, CSV)["x"][:4], np.eye(4))


def test_one_refusal_lists_all_columns_that_are_of_no_kind(stoker):
    count = range(40)
    columns = {
        "name": [f"Person {at}" for at in count],
        "typo": ["l" if at == 7 else at % 2 for at in count],
        "day": [f"2024-{1 + at // 28:02}-{1 + at % 28:02}" for at in count],
        "mass": [f"{at} kg" for at in count],
        "size": ["unknown" if at % 3 else at / 7 for at in count],
    }
    stoker.write("t.csv", rows_of(**columns, y=[0, 1] * 20))
    message = refusal(stoker, CSV)
    assert '"l" in row 9, column 2 ("typo")' in message
    assert 'add "typo", "day", "mass", "size" to `ignore`' in message
    assert 'left out: "name";' in message


def test_a_table_with_ids_learns_and_resumes_exactly(stoker):
    stoker.write("t.csv", rows_of(**passengers()))
    run = stoker.train(LEARNING)
    assert 'left out: "PassengerId", "Name", "Ticket", "Cabin";' in run.messages()
    assert list(run.series("valid/accuracy").values())[-1] > 0.9
    halves = stoker.train(LEARNING, "train.epochs=7", out="halves")
    stoker("resume", "halves", "train.epochs=15")
    assert halves.weights() == run.weights()
    stoker.write("t.csv", rows_of(**passengers()).replace(",Q,", ",R,", 1))
    assert "has changed" in stoker("resume", "halves", "train.epochs=16", status=2).stderr


def test_new_files_get_the_encoding_that_the_run_was_trained_with(stoker):
    columns = passengers()
    stoker.write("t.csv", rows_of(**columns))
    stoker.train(LEARNING, "data.train.ignore=Name")
    # The training file changes, which would give its categories other numbers.
    stoker.write("t.csv", rows_of(**columns).replace(",C,", ",Z,"))
    new = {"mass": [3100, 5900, 5900], "port": ["S", "S", "Q"]}
    stoker.write("new.csv", rows_of(**new))
    printed = stoker("predict", "run", "data.valid.path=new.csv").stdout
    assert [row["class"] for row in csv.DictReader(io.StringIO(printed))] == ["2", "0", "1"]
    stoker.write("new.csv", rows_of(**new, y=["light", "heavy", "left"]))
    result = json.loads(stoker("eval", "run", "data.valid.path=new.csv", "--json").stdout)
    assert result["metrics"]["valid/accuracy"] == 1


def test_an_id_is_left_out_of_a_table_of_numbers_too(stoker):
    stoker.write("t.csv", rows_of(id=range(9000, 9012), a=range(12), y=[0, 1] * 6))
    assert_same(samples(stoker, CSV)["x"], [[at] for at in range(12)])
    assert 'names or ids are left out: "id"' in stoker.run().messages()


def test_a_category_that_is_a_number_is_found_however_it_is_written(stoker):
    stoker.write("t.csv", "deck,y\n1,0\n2,1\n")
    stoker.write("v.csv", "deck,y\n2.0,0\n1.0,1\n")
    got = samples(stoker, CSV, VALID, "data.train.categories=deck", name="valid")
    assert_same(got["x"], [[0, 1], [1, 0]])


def test_round_prices_are_not_taken_for_classes(stoker):
    stoker.write("t.csv", rows_of(a=range(60), y=["1.00", "2.00", "5.00", "10.00", "30.00"] * 12))
    assert "may be classes or amounts" in refusal(stoker, CSV)
