import numpy as np
import pytest
from sklearn.model_selection import TimeSeriesSplit

from logitfit.data import Matrix
from logitfit.errors import InputError
from logitfit.fit.folds import splits
from logitfit.options import Validation
from logitfit.values.columns import TrainingSet
from tests.fit.tables import rows_of


def split(y, seed=0, group=None, order=None, **options):
    y = np.array(y, dtype=bool)
    training = TrainingSet(inputs=Matrix(np.zeros((len(y), 1))), y=y, group=group, order=order)
    validation = Validation(
        group=None if group is None else "shop", order_by=None if order is None else "day", **options
    )
    return rows_of(splits(training, validation, seed))


def assert_partition(folds, rows):
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(rows))
    for fitted, held in folds:
        assert sorted([*fitted, *held]) == list(range(rows))


def test_folds_share_out_each_label_evenly_though_rows_come_sorted():
    y = np.arange(103) < 12
    folds = split(y, folds=5)
    assert_partition(folds, 103)
    assert {y[held].sum() for _, held in folds} == {2, 3}
    assert {len(held) for _, held in folds} == {20, 21}


def test_the_seed_alone_decides_the_folds():
    first, again, other = (split(np.arange(50) % 2, seed, folds=2)[0][1].tolist() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(("fraction", "counts"), [(0.2, (2, 18)), (0.001, (1, 1)), (0.999, (9, 89))])
def test_a_hold_out_has_both_labels_on_both_sides(fraction, counts):
    y = np.arange(100) < 10
    [(fitted, held)] = split(y, fraction=fraction)
    assert (y[held].sum(), (~y[held]).sum()) == counts
    assert sorted([*fitted, *held]) == list(range(100))


@pytest.mark.parametrize("seed", range(5))
def test_groups_stay_whole_and_every_fold_gets_positives(seed):
    random = np.random.default_rng(seed)
    group = random.integers(0, 60, 2000)
    y = (group < 5) & (random.random(2000) < 0.5)
    folds, [hold_out] = split(y, seed, group, folds=5), split(y, seed, group, fraction=0.25)
    assert_partition(folds, 2000)
    for fitted, held in [*folds, hold_out]:
        assert not set(group[fitted]) & set(group[held])
        assert y[held].any() and y[fitted].any()
    assert [len(held) for _, held in [*folds, hold_out]] == pytest.approx([400] * 5 + [500], rel=0.1)


def test_time_folds_equal_scikit_learns_whatever_the_order_of_rows():
    day = np.random.default_rng(0).permutation(103).astype(float)
    got = [[sorted(day[rows]) for rows in fold] for fold in split(day % 2, order=day, folds=4)]
    assert got == [[rows.tolist() for rows in fold] for fold in TimeSeriesSplit(4).split(day)]


@pytest.mark.parametrize("options", [{"folds": 3}, {"fraction": 0.5}, {"fraction": 0.001}])
def test_rows_of_one_time_are_never_parted(options):
    day = np.repeat([1.0, 2, 3, 4], [4, 90, 3, 3])
    for fitted, held in split(np.arange(100) % 2, order=day, **options):
        assert day[fitted].max() < day[held].min()


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 1, 1, 0, 0, 0, 0, 0], {"folds": 5}, "only 3 have the label '1': use at most 3 folds"),
        ([1, 0, 0, 0], {"fraction": 0.5}, "only 1 have the label '1'"),
        ([1, 0] * 3, {"folds": 5, "group": np.arange(6) // 2}, "'shop', which has 3: use fewer folds"),
        ([1, 1, 0, 0, 0, 0], {"folds": 3, "group": np.arange(6) // 2}, "label '1' are all held out"),
        ([1, 0] * 3, {"fraction": 0.2, "order": np.ones(6)}, "'day', which has 1: use another column"),
        (
            [0, 0, 0, 1, 0, 1],
            {"folds": 2, "order": np.arange(6.0)},
            "earliest rows by 'day' have no label '1'",
        ),
    ],
)
def test_an_impossible_validation_says_what_to_change(y, options, message):
    with pytest.raises(InputError, match=message):
        split(y, **options)
