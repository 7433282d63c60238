"""Training decides how each column is spelt, and a value to score never depends on its neighbours."""

import datetime
import json
import random
from dataclasses import replace
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from logitfit.base.limits import Limits
from logitfit.files.formats import read_batches
from logitfit.files.options import ReadOptions
from logitfit.inputs.learn import learn_schema, ranges_of
from logitfit.inputs.schema import CategoryFeature, NumberFeature, Schema
from logitfit.options import Spec
from logitfit.values.arrays import table_of_json
from tests.support.equations import names_of, read_inputs
from tests.tables.samples import (
    as_arrow,
    as_parquet,
    as_text,
    as_workbook,
    as_xls,
    contents,
    prepared,
    refusal,
)

REFUSED = object()


def labelled(values, delimiter=","):
    return as_text([{"x": value, "y": row % 2} for row, value in enumerate(values)], delimiter)


def schema_of(rows, **spec):
    training = prepared(rows, **spec)
    return replace(learn_schema(training, Spec(target="y", **spec)), ranges=ranges_of(training, Spec(**spec)))


def sent(schema, values, **options):
    return contents(
        read_inputs(schema, ReadOptions(**options).apply(table_of_json({"x": values}, Limits()))).inputs
    )["x"]


@pytest.fixture
def scored(stored):
    """The values of x in a file, which must be the same whether it is sent or uploaded."""

    def score(schema, content, **options):
        content = content.encode() if isinstance(content, str) else content
        [direct] = read_batches(content, ReadOptions(**options))
        values = [
            contents(read_inputs(schema, rows).inputs)["x"] for rows in (direct, stored(content, **options))
        ]
        assert values[0] == values[1]
        return values[0]

    return score


@pytest.mark.parametrize(
    ("trained", "trained_delimiter", "delimiter", "text", "number"),
    [
        ([1, 2], ",", ",", "1.234", 1.234),
        ([1, 2], ",", ",", "1,234", REFUSED),
        ([1, 2], ",", ";", "1,234", 1.234),
        ([1, 2], ",", ";", "1.234", REFUSED),
        (["0.5", "2"], ",", "\t", "1,234", 1234),
        (["0.5", "2"], ",", ";", "1,234", 1.234),
        (["1,000.5", "2"], ",", ",", "1,234", 1234),
        (["1,000.5", "2"], ",", ";", "1,234", REFUSED),
        (["0,5", "2"], ";", ";", "1.234", 1234),
        (["0,5", "2"], ";", "\t", "1,234", 1.234),
        (["0,5", "2"], ";", ",", "1.234", 1.234),
        (["0,5", "2"], ";", ",", "1,234", REFUSED),
        (["1.000,5", "2"], ";", ",", "1.234", REFUSED),
        (["0.5", "2"], ";", ";", "93.994", 93.994),
    ],
)
@pytest.mark.parametrize("neighbour", ["7", "0.5", "0,5"])
def test_a_number_with_two_readings(
    stored, scored, trained, trained_delimiter, delimiter, text, number, neighbour
):
    schema, content = (
        schema_of(stored(labelled(trained, trained_delimiter))),
        labelled([text, neighbour], delimiter),
    )
    if number is REFUSED:
        assert "decimal=" in refusal(scored, schema, content)
        assert "decimal=" in refusal(read_inputs, schema, stored(content))
    else:
        assert scored(schema, content) == [number, float(neighbour.replace(",", "."))]
    for mark in ".,":
        assert scored(schema, content, decimal=mark)[0] == float(
            text.replace(",", ".").replace(".", "." * (mark in text))
        )


def test_a_true_number_is_never_thousands(stored, scored):
    schema = schema_of(stored(labelled(["1.000,5", "2"], ";")))
    assert sent(schema, [1.234, "1.234", "0,5"]) == [1.234, 1234, 0.5]
    assert scored(schema, as_workbook(data=[["x"], [1.234], ["0,5"]])) == [1.234, 0.5]
    assert scored(schema, as_parquet(pa.table({"x": [Decimal("1.234")]}))) == [1.234]


@pytest.mark.parametrize("neighbour", ["31/01/2024", "01/31/2024"])
def test_a_date_with_two_readings(stored, scored, neighbour):
    def schema(*days):
        return schema_of(stored(labelled(days)), features=["x"])

    content, day_first = labelled(["03/04/2024", neighbour]), schema("31/01/2024", "01/02/2024")
    assert scored(day_first, content) == [19816, 19753]
    assert scored(day_first, content, date_format="%m/%d/%Y") == [19786, 19753]
    for rows in (*read_batches(content.encode(), ReadOptions()), stored(content)):
        assert "day and month" in refusal(read_inputs, schema("2024-01-31", "2024-02-01"), rows)


@pytest.mark.parametrize("date_format", [None, "%d/%m/%y"])
def test_two_digit_years_are_never_in_the_future_and_the_model_keeps_that_pivot(stored, date_format):
    now = datetime.date.today().year
    days = [datetime.date(year, 1, 31) for year in (now, now - 99, 1968)]
    rows = stored(labelled([f"{day:%d/%m/%y}" for day in days]), date_format=date_format)
    want = [(day - datetime.date(1970, 1, 1)).days for day in days]
    schema = schema_of(rows, features=["x"])
    assert contents(prepared(rows, features=["x"]).inputs)["x"] == want
    assert schema.spellings["x"].last_year == now
    older = replace(schema, spellings={"x": replace(schema.spellings["x"], last_year=1999)})
    assert sent(older, ["31/01/00"]) == [(datetime.date(1900, 1, 31) - datetime.date(1970, 1, 1)).days]


def test_a_percent_sign_never_moves_a_value_silently(stored, scored):
    plain, fractions, signed = (
        schema_of(stored(labelled(values))) for values in ([5, 30], [0.05, 0.3], ["5%", "30%", "0"])
    )
    assert sent(signed, ["22%", 0.22, "0.22", "2200%", "(5%)"]) == [0.22, 0.22, 0.22, 22, -0.05]
    assert scored(fractions, "x\n22%\n0.1") == [0.22, 0.1]
    for schema, text in [(plain, "22%"), (signed, "22"), (signed, "30.0")]:
        for rows in (stored(f"x\n{text}"), pa.table({"x": [text]})):
            assert "%" in refusal(read_inputs, schema, rows)
    assert "'x' has '22.0'" in refusal(sent, signed, [22.0])
    assert "'12' in row 2, but other rows have a %" in refusal(prepared, stored(labelled(["12%", "12"])))


def test_a_currency_is_that_of_training(stored):
    schema = schema_of(stored(labelled(["$5", "$30"])))
    assert sent(schema, ["$7", 8]) == [7, 8]
    assert "training was in $" in refusal(sent, schema, ["€7"])


LENGTHS = [datetime.timedelta(seconds=seconds) for seconds in (5, 3725, 108_000, 259_200)]


@pytest.mark.parametrize(
    "content",
    [
        pd.DataFrame({"x": LENGTHS, "y": [0, 1] * 2}).to_csv(index=False),
        pd.DataFrame({"x": LENGTHS, "y": [0, 1] * 2}).to_json(orient="records", date_format="iso"),
        labelled(LENGTHS),
        labelled(["00:00:05", "01:02:05", "30:00:00", "72:00:00.0"]),
        as_parquet(pa.table({"x": pa.array(LENGTHS, pa.duration("ms")), "y": [0, 1] * 2})),
        as_workbook(data=[["x", "y"], *zip(LENGTHS, [0, 1] * 2, strict=True)]),
        as_xls([["x", "y"], *zip(LENGTHS, [0, 1] * 2, strict=True)]),
    ],
    ids=["pandas", "ISO 8601", "Python", "clock", "Parquet", "xlsx", "xls"],
)
def test_a_duration_is_its_seconds(stored, scored, content):
    seconds = [length.total_seconds() for length in LENGTHS]
    assert contents(prepared(stored(content)).inputs) == {"x": seconds}
    assert scored(schema_of(stored(content)), content) == seconds
    assert "duration" in refusal(read_inputs, schema_of(stored(labelled([1, 2]))), stored(content))


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([f"{row}.17" for row in range(2, 300)] + ["01.17"], "number"),
        ([f"{row / 7:05.2f}" for row in range(300)], "number"),
        ([str(18 + row % 60) for row in range(300)] + ["07"], "number"),
        ([str(10_001 + row % 30) for row in range(300)] + ["02134"], "category"),
        ([f"{1 + row % 12:02}" for row in range(300)], "category"),
        (["250.01", "428.0", "401.9"] * 100 + ["008.45"], "category"),
        (["09:00:00", "14:30:00", "30 days"] * 10, "category"),
    ],
)
def test_padding_makes_a_code_only_as_a_habit(stored, values, kind):
    assert [feature.type for feature in schema_of(stored(labelled(values))).features] == [kind]


@pytest.mark.parametrize("levels", [["2.1", "2.10", "3"], ["120", "12E1", "V30"]])
def test_codes_that_spell_one_number_stay_apart(stored, scored, levels):
    schema = schema_of(stored(labelled(levels * 2)), categorical=["x"])
    assert schema.features[0].levels == levels
    assert scored(schema, labelled(levels[1::-1])) == sent(schema, levels[1::-1]) == levels[1::-1]
    assert "never saw" in refusal(sent, schema, ["2.100"])


def test_a_level_that_is_a_quantity_matches_any_spelling(stored):
    schema = schema_of(stored(labelled(["0.50", "1.5", "2.0"])), categorical=["x"], reference={"x": 0.5})
    assert sent(schema, [0.5, "0.5", "1,50", "2"]) == ["0.50", "0.50", "1.5", "2"]
    assert names_of(schema) == ["x[1.5]", "x[2]"]


def test_a_large_upload_that_kept_only_numbers_gives_no_codes(stored):
    content = "y,x\n" + "".join(f"{row % 2},{row % 5000 / 100:.2f}\n" for row in range(200_000))
    assert "types=x:category" in refusal(prepared, stored(content), categorical=["x"])
    assert "0.10" in prepared(stored(content, types={"x": "category"})).inputs[0].levels


@pytest.mark.parametrize("rows", [100, 200_000])
def test_a_mark_with_digits_on_one_side_is_read_alike_in_a_file_of_any_size(stored, rows):
    texts = [(f".{row}", f"{row}.", f"-.{row}e1")[row % 3] for row in range(1, rows)]
    content = "y,x\n" + "".join(f"{row % 2},{text}\n" for row, text in enumerate(texts))
    assert contents(prepared(stored(content)).inputs)["x"] == list(map(float, texts))


def test_a_large_upload_that_kept_only_numbers_is_not_scored_under_another_mark(stored):
    content = "y\tx\n" + "".join(f"{row % 2}\t{1 + row % 5000 / 1000:.3f}\n" for row in range(200_000))
    schema = schema_of(stored(labelled(["6.700", "1.200"], "\t"), decimal=","))
    assert "upload it with decimal" in refusal(read_inputs, schema, stored(content))
    assert contents(read_inputs(schema, stored(content, decimal=",")).inputs)["x"][1] == 1001


def test_a_level_with_a_thousands_point_is_not_one(stored, scored):
    content = labelled(["1", "500", "1.000", "0,5"], ";")
    assert scored(schema_of(stored(content), categorical=["x"]), content) == ["1", "500", "1000", "0.5"]


def test_an_offset_keeps_its_percent_sign(stored):
    schema = schema_of(stored("x,o,y\n1,10%,0\n2,30%,1"), offset="o")
    assert "%" in refusal(read_inputs, schema, pa.table({"x": [1], "o": [22]}))


def test_terms_that_are_levels_match_true_durations(stored):
    schema = schema_of(stored(labelled(["30 days", "60 days"] * 2)))
    assert contents(read_inputs(schema, pa.table({"x": [datetime.timedelta(60)]})).inputs) == {
        "x": ["60 days"]
    }


def test_a_model_of_format_1_still_reads_a_workbooks_times(scored):
    content = as_workbook(data=[["x"], [datetime.time(9)], [datetime.time(0)]])
    levels = ["1899-12-31 09:00:00", "1899-12-31"]
    assert (
        scored(Schema(features=[CategoryFeature(name="x", levels=levels, shares=[0.5] * 2)]), content)
        == levels
    )
    as_date = Schema(features=[NumberFeature(name="x", type="date", mean=-25567.5)])
    assert scored(as_date, content) == [-25567.625, -25568]


def test_a_word_is_one_level_in_any_case_or_width(stored):
    values = ["NICE", "Nice", "Nice", "Ｎｉｃｅ", "Ab", "AB", "Lot1", "LOT1"] * 2
    training, schema = prepared(stored(labelled(values))), schema_of(stored(labelled(values)))
    assert training.inputs[0].levels == ["AB", "Ab", "LOT1", "Lot1", "Nice"]
    assert "'NICE' as 'Nice'" in training.warnings[0]
    assert sent(schema, ["nice", "AB"]) == ["Nice", "AB"]
    for named in (
        schema_of(stored(labelled(values)), categorical=["x"]),
        schema_of(stored(labelled(values), types={"x": "category"})),
    ):
        assert len(named.features[0].levels) == 7 and "never saw" in refusal(sent, named, ["nice"])


def test_true_and_false_take_one_and_zero(stored):
    schema = schema_of(stored(labelled(["TRUE", "false", "1", "0"])))
    assert (names_of(schema), sent(schema, [1, 0.0, "1", False])) == (["x[true]"], ["true", "false"] * 2)


@pytest.mark.parametrize("save", [as_parquet, as_arrow])
def test_an_ordered_categorical_keeps_its_order(stored, save):
    grades = pd.Categorical(
        ["high", "low", "MID", "mid", "mid", None] * 2, ["none", "low", "mid", "MID", "high"], ordered=True
    )
    table = pa.Table.from_pandas(pd.DataFrame({"x": grades, "y": [0, 1] * 6}))
    for rows in (table, stored(save(table))):
        assert names_of(schema_of(rows)) == ["x[mid]", "x[high]", "x[(missing)]"]


def test_mixed_tickets_and_cabins_are_identifiers_but_typed_units_are_a_fault(stored):
    draw = random.Random(0).randrange
    rows = [
        {
            "Ticket": f"{['', '', '', 'PC ', 'A/5 '][row % 5]}{draw(10_000, 10_600)}",
            "Cabin": f"C{draw(150)}" if row % 4 == 0 else None,
            "weight": f"{draw(500)}{'' if row % 5 else ' kg'}",
            "y": row % 2,
        }
        for row in range(400)
    ]
    table = stored(as_text([row | {"age": draw(80)} for row in rows]))
    assert list(prepared(table, exclude=["weight"]).ignored) == ["Ticket", "Cabin"]
    assert "kg' in row 1" in refusal(prepared, table)


def test_a_gap_code_can_belong_to_one_column(stored):
    content = "x,kids,at,y\n0,0,00:00,0\n200,1,09:00,1\n?,?,09:00,0\n"
    rows = stored(content, missing_values=("X:0", "?", "00:00"))
    assert contents(prepared(rows).inputs) == {
        "x": [None, 200, None],
        "kids": [0, 1, None],
        "at": [None, "09:00", "09:00"],
    }
    assert "'0' in 'x'; '?' in 'x', 'kids'; '00:00' in 'at'" in prepared(rows).warnings[0]
    reading = read_inputs(schema_of(rows), pa.table({"x": [0.0], "kids": [0.0], "at": ["00:00"]}))
    assert contents(reading.inputs) == {"x": [None], "kids": [0], "at": [None]}


@pytest.mark.parametrize("save", [as_text, lambda rows: as_parquet(pa.Table.from_pylist(rows))])
def test_a_gap_code_takes_no_label_from_the_target(stored, save):
    rows = [{"x": x, "y": y} for x, y in [(0, 0), (5, 1), (6, 0)]]
    training = prepared(stored(save(rows), missing_values=("0",)))
    assert (contents(training.inputs), training.y.tolist()) == ({"x": [None, 5, 6]}, [False, True, False])
    assert repr((training.positive, training.negative)) == "(1, 0)"
    assert prepared(stored("x,y\n1,0\n2,-9\n3,1", missing_values=("-9",))).dropped == {"no_target": 1}
    assert prepared(stored("x,y\n1,0\n2,?\n3,1", missing_values=("0", "?"))).dropped == {"no_target": 1}
    assert "only one class" in refusal(prepared, stored("x,y\n1,?\n2,1", missing_values=("?",)), positive=1)


def test_a_gap_code_for_no_such_column_is_named(stored):
    assert "'gluc:0'" in prepared(stored("glu,y\n0,0\n2,1", missing_values=("gluc:0",))).warnings[0]


def test_the_words_that_were_taken_for_gaps_are_named_and_can_be_kept(stored):
    content = labelled(["NA", "DE", "", "null"])
    assert "'NA' in 'x'; 'null' in 'x'. If NA" in prepared(stored(content)).warnings[0]
    schema = schema_of(stored(content, default_missing=False))
    assert sent(schema, ["NA", ""]) == ["NA", None] and "never saw" in refusal(sent, schema, ["N/A"])


@pytest.mark.parametrize("key", ["Incme", "income_", "Incoem", "Imcome"])
def test_a_misspelt_key_is_no_gap(stored, key):
    schema = schema_of(stored("Income,Incomes,x1,y\n1,0,,0\n,0,2,1\n3,0,1,1"), exclude=["Incomes"])
    good = [{"Income": 1, "x1": 1}, {"Incomes": 1, "Outcome": 1, "x2": 1}]
    assert contents(read_inputs(schema, table_of_json(good, Limits())).inputs)["Income"] == [1, None]
    explicit = [{"Income": None, "x1": 1, key: 1}]
    assert contents(read_inputs(schema, table_of_json(explicit, Limits())).inputs)["Income"] == [None]
    assert read_inputs(schema, table_of_json(explicit + good, Limits())).gaps["Income"] == 2
    bad = [*good, {key: 1}]
    for rows in (table_of_json(bad, Limits()), stored("\n".join(map(json.dumps, bad)))):
        assert f"Row 3 lacks 'Income' but has '{key}'" in refusal(read_inputs, schema, rows)
    training = [{key if row == 7 else "Income": row, "y": row % 2} for row in range(20)]
    assert "Row 8 lacks" in refusal(prepared, table_of_json(training, Limits()))
