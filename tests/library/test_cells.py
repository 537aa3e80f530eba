"""Cells, columns and labels: their right values, and one way of reading them everywhere."""

import unicodedata
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from amendflow import InputError
from amendflow.data.classes import read_classes
from amendflow.data.nodes import read_nodes
from amendflow.data.source import TableOptions
from amendflow.errors import INTERFACE
from amendflow.model.encoder import Encoder
from amendflow.model.rows import RowReader
from amendflow.tables.columns import Column
from amendflow.tables.kinds import read_column
from amendflow.tables.parse import parse_column, parse_table
from amendflow.tables.sheet import Sheet

SIZE = 300
Y = np.arange(SIZE) % 3


def sheet_of(cells, **how):
    return Sheet(pd.DataFrame({"c": cells}), "table", **how)


def learn(cells, wanted=None, **how):
    sheet = sheet_of(cells, **how)
    return read_column(sheet, sheet.column("c"), wanted)


def parse(column, cells, **how):
    sheet = sheet_of(cells, **how)
    return parse_column(sheet, sheet.column("c"), column)


def nodes(features, separator=None, **options):
    frame = pd.DataFrame(features)
    frame = frame.assign(id=frame.index + 1000, label=np.resize(["a", "b", "c"], len(frame)))
    return read_nodes(Sheet(frame, "table", separator=separator), TableOptions(**options))


def encoder_of(features, **options):
    table = nodes(features, **options).features
    return Encoder.fit(table, np.arange(table.size))


def encoded(encoder, features):
    table = parse_table(Sheet(pd.DataFrame(features), "table"), encoder.layout.columns)
    return sp.csr_array(encoder.transform(table)).toarray()


def linear_accuracy(features):
    x = encoded(encoder_of(features), features)
    return LogisticRegression(C=10, max_iter=500).fit(x[:200], Y[:200]).score(x[200:], Y[200:])


@pytest.mark.parametrize(
    ("training", "cell", "value"),
    [
        (["1,5", "2,25"], "1,234", 1.234),
        (["1,5", "2,25"], "1.234", 1.234),
        (["1,5", "800,25"], "1.234", 1234),
        (["1,5", "800,25"], 1.234, 1.234),
        (["1,234.5", "2"], "1,234", 1234),
        (["512", "1,230"], "7,001", 7001),
        (["1.5", "2"], "2,5", 2.5),
        (["$31", "$40"], "$1,052", 1052),
        (["$31", "$40"], "(USD 7.50)", -7.5),
        (["31 €", "1 200,50 €"], "−2 000,5 EUR", -2000.5),
        (["12%", "7%"], "26 %", 0.26),
        (["1.5", "2"], "７．５", 7.5),
        (["12%", "7%"], 0.26, 0.26),
        (["12,34,567.5", "2"], "N/A", np.nan),
        (["1970-01-02 12:00:00 UTC"], "1970-01-02 07:00:00 EST", 1.5),
        (["1970-01-02"], "1970-01-02 13:00:00 +0100 CET", 1.5),
        (["Fri, 02 Jan 1970 12:00:00 GMT"], "Sat, 03 Jan 1970 12:00:00 GMT", 2.5),
        (["[0.5 1]", "[2 3]"], "4, 5e-1", [4, 0.5]),
        (["0,5;1", "2;3"], np.array([1, 2]), [1, 2]),
        ([[1.0, 2.0], None], None, [np.nan, np.nan]),
        ([["red", "big"], ["red"]], ["big", "old"], "big old"),
    ],
)
def test_a_column_reads_a_new_cell_as_training_was_written(training, cell, value):
    column = Column.model_validate_json(learn(training)[0].model_dump_json())
    np.testing.assert_equal(column.read(cell), value)
    np.testing.assert_equal(parse(column, [cell])[0], value)


@pytest.mark.parametrize(
    ("training", "cell", "message"),
    [
        (["1.5", "2"], "1,234", "decimal comma or a thousands"),
        (["$31", "$40"], "€52", r"not in \$"),
        (["12%", "7%"], 26, "no % sign"),
        (["12", "7"], "26%", "has a % sign"),
        (["12", "7"], "1_2", "not a number"),
        (["12", "7"], [1], "(one value|not a number)"),
        (["12", "7"], 10**400, "infinite"),
        (["[0.5 1]", "[2 3]"], "[1 2 3]", "has 3 numbers"),
        (["2024-01-31"], "2024-02-30", "not a date"),
    ],
)
def test_a_cell_that_would_be_misread_is_refused(training, cell, message):
    column = learn(training)[0]
    with pytest.raises(InputError, match=message):
        column.read(cell)
    with pytest.raises(InputError, match=f"row 1.*{message}"):
        parse(column, pd.Series([cell], dtype=object))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$1", "€2"], "row 2.*currency"),
        (["12%", "15"], "row 2.*no % sign"),
        (["[0.1 0.2 ... 0.9]"] * 3, "row 1.*not a list"),
        (["0.1 0.2", "0.3 0.4", "0.5 0.6 0.7"], "row 3.*has 3 numbers"),
        ([{"a": 1}], "holds records"),
    ],
)
def test_a_column_that_would_be_misread_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        learn(cells)


def test_only_its_own_cells_and_the_separator_decide_a_columns_mark():
    weights = {"weight": ["1,234", "5,678"]}
    dropped = nodes(weights | {"version": ["2.1", "2.2"]}, ";", columns={"version": "drop"})
    assert dropped.features.values[0].tolist() == [1.234, 5.678]
    for separator, others in ((";", {"version": ["2.1", "2.2"]}), (",", {"spend": ["2,5", "3,5"]}), (",", {})):
        with pytest.raises(InputError, match=r"'weight'.*decimal="):
            nodes(weights | others, separator)
    with pytest.raises(InputError, match=r"'count'.*decimal="):
        nodes({"count": ["1.234", "5.678"], "spend": ["2,5", "3,5"]}, ";")


def test_a_file_may_show_another_mark_than_training_but_rows_of_a_frame_never_change_each_other():
    column = learn(["1,5", "800,25"])[0]
    assert parse(column, ["1.234", "2.5"], separator=",").tolist() == [1.234, 2.5]
    with pytest.raises(InputError, match=r"row 1.*decimal="):
        parse(column, ["1.234", "2.5"])


_NUMERALS = st.from_regex(
    r"[-+(]?[$€]?[0-9]{0,4}([., ][0-9]{3})?([.,][0-9]{0,3})?(e-?[0-9]{1,2})?[%)]?", fullmatch=True
)
_DATES = st.from_regex(
    r"[0-2][09][0-9]{2}-[01][0-2]-[0-3][0-9]"
    r"([ T][0-2][0-4]:[0-6]0(:[0-6]0(\.[0-9]{1,9})?)?)?(Z| UTC|[+-][0-2][0-4]:30)?",
    fullmatch=True,
)
_ODD = st.sampled_from(
    ["", " ", "NA", "nan", "-nan", "inf", "1_0", "0x1f", "yes", "٣", "1e999", ".", "1.", None, 1.234]
)
_COLUMNS = st.builds(
    Column,
    name=st.just("c"),
    kind=st.just("number"),
    decimal=st.sampled_from([None, ".", ","]),
    grouped=st.booleans(),
    currency=st.sampled_from(["", "$"]),
    percent=st.sampled_from([None, True, False]),
)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    st.tuples(_COLUMNS, st.lists(_NUMERALS | _ODD, min_size=1, max_size=3))
    | st.tuples(st.just(Column(name="c", kind="date")), st.lists(_DATES | _ODD, min_size=1, max_size=3))
)
def test_a_whole_column_is_read_as_each_of_its_cells_is(case):
    column, cells = case
    try:
        alone = [column.read(cell) for cell in cells]
    except InputError:
        with pytest.raises(InputError):
            parse(column, cells)
        return
    np.testing.assert_allclose([parse(column, [cell])[0] for cell in cells], alone, rtol=1e-15)
    try:
        np.testing.assert_allclose(parse(column, cells), alone, rtol=1e-15)
    except InputError as error:
        assert "thousands separator" in str(error)


def test_moments_are_the_same_as_text_and_in_any_unit_or_zone():
    start = datetime(1969, 12, 1, tzinfo=UTC)
    moments = pd.Series([start + timedelta(seconds=977_777.25 * step) for step in range(2000)] + [None])
    expected = [moment.timestamp() / 86_400 for moment in moments[:-1]] + [np.nan]
    naive = moments.dt.tz_localize(None)
    for cells in (moments.dt.tz_convert("Asia/Tokyo"), naive.astype("datetime64[ns]"), naive.astype("str")):
        column, days = learn(cells)
        np.testing.assert_allclose(days, expected, rtol=1e-14)
        np.testing.assert_equal([column.read(cell) for cell in cells], days)


@pytest.mark.parametrize(
    ("training", "later"),
    [
        (["1", "2", "3"], ["1.0", 2.0, np.int8(3)]),
        (["1.0", "2.0", "3"], [1, "2", "3.0"]),
        (["007", "2.50", "NA"], [7, 2.5, None]),
        (["True", "False", ""], [1, False, "null"]),
    ],
)
def test_a_category_is_found_in_another_spelling(training, later):
    encoder = encoder_of({"c": training * 2}, columns={"c": "category"})
    expected = encoded(encoder, {"c": training})
    assert (expected.sum(axis=0) == 1).all()
    np.testing.assert_equal(encoded(encoder, {"c": pd.Series(later, dtype=object)}), expected)


def test_codes_that_differ_only_as_text_stay_apart():
    encoder = encoder_of({"c": ["07", "7", "2.1", "2.10"] * 2}, columns={"c": "category"})
    assert encoded(encoder, {"c": ["07", "7", "2.1", "2.10", "007"]}).sum(axis=0).tolist() == [1] * 4


def test_columns_of_earlier_bundles_split_cells_as_they_did():
    assert Column(name="c", kind="category").tokens("3.0") == ["3.0"]
    assert Column(name="c", kind="text").tokens("東京です ok") == ["東京です", "ok"]


def test_vectors_in_cells_are_encoded_as_columns_of_their_numbers_are():
    x = np.random.default_rng(0).normal(size=(SIZE, 5)).round(4)
    spread = pd.DataFrame(x).add_prefix("x")
    expected = encoded(encoder_of(spread), spread)
    for cells in (list(x), x.tolist(), [str(row) for row in x], [",".join(map(str, row)) for row in x]):
        encoder = encoder_of({"v": cells})
        np.testing.assert_equal(encoded(encoder, {"v": cells}), expected)
        assert encoder.origins() == ["v"] * 5


@pytest.mark.parametrize(("width", "unit"), [(40, 1), (40, 0.01), (300, 1)])
def test_sparse_amounts_keep_their_size(width, unit):
    rng = np.random.default_rng(0)
    amounts = (rng.random((SIZE, width)) < 0.3) * rng.integers(1, 3, (SIZE, width)) * 9.0 ** Y[:, None] * unit
    features = pd.DataFrame(amounts).add_prefix("x")
    totals = encoded(encoder_of(features), features).sum(axis=1)
    assert (np.digitize(totals, np.quantile(totals, [1 / 3, 2 / 3])) == Y).mean() > 0.9


def test_counts_of_words_stay_a_sparse_bag():
    counts = pd.DataFrame(np.random.default_rng(0).poisson(0.05, (SIZE, 300))).add_prefix("w")
    assert encoder_of(counts).scaler.all_bag


@pytest.mark.parametrize("letters", ["天地人山水火木金土日月星", "あいうえおかきくけこさし", "กขคงจฉชซญดตถ"])
def test_text_without_spaces_keeps_its_words(letters):
    rng = np.random.default_rng(0)
    # The words differ only in the order of two letters.
    words = [letters[0] + letters[1], letters[1] + letters[0], ""]
    notes = ["".join(rng.permutation([words[c], *rng.choice(list(letters[2:]), 6)])) for c in Y]
    assert linear_accuracy({"note": notes}) > 0.95


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (np.where(Y == 0, "2024-01-31", ""), "being filled gives 'a' away"),
        (np.where((Y == 1) & (np.arange(SIZE) > 60), np.arange(SIZE) / 7, np.nan), "being filled gives 'b' away"),
        (np.where(Y == 2, "N/A", "moved"), "being filled gives 'a' or 'b' away"),
        (Y * 10, "one value for each class"),
    ],
)
def test_a_column_that_gives_the_label_away_is_left_out_unless_asked_for(cells, reason):
    found = nodes({"c": cells})
    assert not found.features.columns
    assert reason in found.reading["c"]
    assert nodes({"c": cells}, columns={"c": "category"}).features.columns


def test_gaps_that_only_hint_at_the_label_are_kept():
    rng = np.random.default_rng(0)
    for shares in ([0.9, 0.3, 0.3], [0.05, 0, 0], [1, 1, 0.5], [0.99, 0.99, 0.99]):
        assert nodes({"c": np.where(rng.random(SIZE) < np.take(shares, Y), rng.random(SIZE), np.nan)}).features.columns


def classes_of(cells, unlabelled=None):
    sheet = sheet_of(cells)
    y, classes = read_classes(sheet, sheet.column("c"), unlabelled)
    return y.tolist(), classes


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["0.0", "1", "0", "1.00"], ("0", "1")),
        ([unicodedata.normalize("NFD", "é"), "ü", "é", "ü\u200b"], ("é", "ü")),
        (["a b", "c", "a\xa0 b", " c"], ("a b", "c")),
        (["False", "True", "FALSE", "true"], ("False", "True")),
        ([-1, 1, -1, 1], (-1, 1)),
    ],
)
def test_one_label_in_two_spellings_is_one_class(cells, classes):
    assert classes_of(cells) == ([0, 1, 0, 1], classes)


def test_minus_one_is_a_class_or_no_label_as_the_user_says():
    cells = ["-1.0", "0", "1", "-1"]
    with pytest.raises(InputError, match=r"Is -1 a class.*unlabelled='-1'.*unlabelled=''"):
        classes_of(cells)
    assert classes_of(cells, "-1") == ([-1, 0, 1, -1], ("0", "1"))
    assert classes_of(cells, "") == ([0, 1, 2, 0], ("-1", "0", "1"))


def test_labels_that_cannot_be_meant_are_refused():
    with pytest.raises(InputError, match=r"'unknown' matches no label.*'Unknown'"):
        classes_of(["a", "b", "Unknown"], "unknown")
    with pytest.raises(InputError, match="punctuation"):
        classes_of(["left", "stayed", "left."])
    with pytest.raises(InputError, match="different for nearly every node"):
        classes_of([f"name {i % 45}" for i in range(50)])


def test_ids_may_be_a_frames_index():
    frame = pd.DataFrame({"ID": ["u", "v"], "size": [1, 2], "label": ["a", "b"]}).set_index("ID")
    found = read_nodes(Sheet(frame, "table"), TableOptions())
    assert (found.ids.tolist(), [column.name for column in found.features.columns]) == (["u", "v"], ["size"])
    with pytest.raises(InputError, match=r"rename_axis\('id'\)"):
        read_nodes(Sheet(frame.rename_axis(None), "table"), TableOptions())


@pytest.mark.parametrize("chosen", ["ab", "a", "abc", "c", "abcdefg", "abh", "ceh"])
def test_one_raw_row_is_encoded_as_its_table_is(chosen):
    rng = np.random.default_rng(0)
    parts = {
        "a": {"age": rng.integers(90, size=SIZE), "gaps": np.where(rng.random(SIZE) < 0.2, np.nan, rng.random(SIZE))},
        "b": {"flag": rng.random(SIZE) < 0.5},
        "c": {"plan": rng.choice(["Free", "pro", ""], SIZE), "tier": rng.choice(["01", "02"], SIZE)},
        "d": {"day": np.where(rng.random(SIZE) < 0.1, "", rng.choice(["2024-01-31", "2023-05-06 07:08"], SIZE))},
        "e": {"note": [" ".join(rng.choice(list("pqrstuvw"), 4)) for _ in Y]},
        "f": {"emb": [None, *rng.normal(size=(SIZE - 1, 3)).tolist()]},
        "g": {"cut": [f"{n}%" for n in rng.integers(50, size=SIZE)], "fee": [f"{n},5 €" for n in range(SIZE)]},
        "h": {f"has{i}": rng.binomial(1, 0.1, SIZE) for i in range(40)},
    }
    frame = pd.DataFrame({name: cells for key in chosen for name, cells in parts[key].items()})
    encoder = encoder_of(frame)
    assert len(encoder.layout.columns) == frame.shape[1]
    reader, expected = RowReader(encoder), encoded(encoder, frame)
    for place, row in enumerate(frame[:40].to_dict("records")):
        for features in (row, frame.iloc[place], {name.upper(): cell for name, cell in row.items()}):
            slots, values = reader.read(features)
            assert (slots.dtype, values.dtype) == (np.intp, np.float32)
            np.testing.assert_allclose(np.bincount(slots, values, encoder.width), expected[place], atol=1e-5)
    reader.read(reader.example())


@pytest.mark.parametrize(("interface", "word"), [("python", "None"), ("http", "null")])
@pytest.mark.parametrize("row", [{}, {"c": float("inf")}, {"c": 1e31}, {"c": "many"}])
def test_errors_name_the_missing_value_of_the_callers_language(interface, word, row):
    reader, token = RowReader(encoder_of({"c": [1.5, 2.5, 4]})), INTERFACE.set(interface)
    try:
        with pytest.raises(InputError, match=f"{word} for a missing value"):
            reader.read(row)
    finally:
        INTERFACE.reset(token)
