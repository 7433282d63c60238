import numpy as np
import pyarrow as pa
import pytest

from logitfit.base.limits import Limits
from logitfit.data import Matrix
from logitfit.inputs.schema import CategoryFeature, NumberFeature, Schema
from logitfit.values.arrays import table_of_json
from logitfit.values.source import Source
from tests.support.equations import read_inputs
from tests.tables.samples import contents, refusal

AGE, PAY = NumberFeature(name="age", mean=40), NumberFeature(name="net pay", mean=5, missing_share=0.1)


def category(*levels):
    return CategoryFeature(name="c", levels=list(levels), shares=[1 / len(levels)] * len(levels))


def read(features, data, **options):
    return read_inputs(Schema(features=features), table_of_json(data, Limits()), **options)


def test_columns_bind_by_name_and_others_are_ignored():
    reading = read([AGE, PAY], [{"Net_Pay": "1,5", "age": "041", "tags": [1]}, {"age": True}])
    assert contents(reading.inputs) == {"age": [41, 1], "net pay": [1.5, None]}
    assert (reading.gaps, reading.warnings) == ({"net pay": 1}, [])
    assert "no column 'net pay'" in refusal(read, [AGE, PAY], [{"age": 1, "pay": 2}])


@pytest.mark.parametrize(
    ("levels", "sent", "found"),
    [
        (["1.5", "2"], [2, 2.0, "2", "1,5"], ["2", "2", "2", "1.5"]),
        (["01234", "1234"], ["01234", 1234], ["01234", "1234"]),
        (["No", "Yes"], ["YES", " no"], ["Yes", "No"]),
        (["false", "true"], [True, "FALSE"], ["true", "false"]),
        (["EU", "NA"], ["NA"], ["NA"]),
    ],
)
def test_a_level_is_the_same_alone_and_in_a_batch(levels, sent, found):
    assert contents(read([category(*levels)], {"c": sent}).inputs) == {"c": found}
    assert [contents(read([category(*levels)], {"c": [value]}).inputs)["c"][0] for value in sent] == found


@pytest.mark.parametrize(("levels", "sent"), [(["1234"], "01234"), (["01234"], 1234), (["pro"], "Pro")])
def test_a_near_miss_is_an_unseen_level(levels, sent):
    assert "never saw" in refusal(read, [category(*levels)], {"c": [sent]})


def test_unknown_decides_what_an_unseen_level_or_a_new_gap_gets():
    features, data = [category("a", "b"), AGE], {"c": ["a", "z", "b"], "age": [1, 2, None]}
    assert "Column 'c' has 'z' in row 102" in refusal(read, features, data, first_row=100)
    assert "Column 'age' has no value in row 3" in refusal(read, [AGE], data)
    averaged = read(features, data, unknown="average")
    assert contents(averaged.inputs) == {"c": ["a", "(average)", "b"], "age": [1, 2, None]}
    assert (averaged.unscored, averaged.unseen, averaged.gaps) == (None, {"c": 1}, {"age": 1})
    assert ["row 2" in averaged.warnings[0], "row 3" in averaged.warnings[1]] == [True, True]
    assert read(features, data, unknown="null").unscored.tolist() == [False, True, True]


@pytest.mark.parametrize("value", ["old", "inf", "1,234", "2024-01-31"])
def test_a_value_that_is_no_number_is_never_averaged(value):
    assert f"{value!r} in row 1" in refusal(read, [AGE], {"age": [value]}, unknown="average")


def test_dates_are_read_in_the_order_that_training_had():
    feature = NumberFeature(name="d", type="date", mean=0, date_format="%d/%m/%Y")
    assert contents(read([feature], {"d": ["01/02/1970", "1970-01-02", "1.2.70"]}).inputs) == {
        "d": [31, 1, 31]
    }
    mixed = read([feature], {"d": ["01/31/1970", "01/02/1970"]})
    assert contents(mixed.inputs) == {"d": [30, 31]} and "'01/31/1970' in row 1" in mixed.warnings[0]
    assert "not a date like '%d/%m/%Y'" in refusal(read, [feature], {"d": ["31/31/1970"]})
    assert "not a date" in refusal(read, [feature], {"d": [45000]})


def test_a_matrix_binds_by_position_or_by_name():
    schema, values = Schema(features=[AGE, PAY]), np.array([[1.0, 2, 3]])
    assert read_inputs(schema, Matrix(values, ["net pay", "z", "age"])).inputs.values.tolist() == [[3, 1]]
    assert "3 columns but the model has 2 features" in refusal(read_inputs, schema, Matrix(values))
    mixed = Schema(features=[category("1", "2"), AGE])
    assert contents(read_inputs(mixed, Matrix(values[:, :2])).inputs) == {"c": ["1"], "age": [2]}


def test_an_offset_is_needed_at_scoring():
    schema, values = Schema(features=[AGE], offset="o"), np.array([[1.0, 2]])
    assert read_inputs(schema, Matrix(values, ["o", "age"])).offset.tolist() == [1]
    assert "offset" in refusal(read_inputs, schema, Matrix(values[:, :1]))
    assert "row 1" in refusal(read_inputs, schema, pa.table({"age": [1], "o": [None]}), "average")


@pytest.mark.parametrize("rows", [pa.table({}), Matrix(np.empty((0, 0)))])
def test_no_rows_are_no_error(rows):
    date = NumberFeature(name="d", type="date", mean=0)
    assert contents(read_inputs(Schema(features=[AGE, category("a"), date]), rows).inputs) == {
        "age": [],
        "c": [],
        "d": [],
    }


@pytest.mark.parametrize("value", [1.234, "1.234"])
def test_a_decimal_comma_in_another_row_never_makes_a_number_thousands(value):
    assert contents(read([AGE], {"age": [value]}).inputs) == {"age": [1.234]}
    assert contents(read([AGE], {"age": [value, "1,5"]}).inputs) == {"age": [1.234, 1.5]}


def test_rows_may_each_spell_a_name_their_own_way():
    rows = [{"Net_Pay": 1}, {"net pay": 2}, {"NET PAY": 3}, {}]
    assert contents(read([PAY], rows).inputs) == {"net pay": [1, 2, 3, None]}


def test_one_feature_never_stands_in_for_another():
    features = [NumberFeature(name=name, mean=0) for name in "Tt"]
    assert contents(read(features, [{"T": 1, "t": 2}]).inputs) == {"T": [1], "t": [2]}
    assert "no column 't'" in refusal(read, features, [{"T": 1}])


def test_an_upload_that_holds_only_the_number_like_levels_still_has_them(stored):
    schema = Schema(features=[category("10%", "20%", "none")])
    assert contents(read_inputs(schema, stored("c\n20%\n10%")).inputs) == {"c": ["20%", "10%"]}


def test_a_batch_reads_only_its_own_part_of_a_dictionary():
    texts, indices = Source("c", pa.array(["a", "b", "c", "d", None]).dictionary_encode()[3:]).distinct
    assert (texts.to_pylist(), indices.tolist()) == (["d", ""], [0, 1])
