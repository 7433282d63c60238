"""Any table, in any format and any batches, gives each row one score wherever it is scored."""

import datetime
import json
import random
from itertools import pairwise

import pyarrow as pa
import pytest
from scipy.special import expit

from tests.support.service import ok
from tests.tables.samples import as_arrow, as_parquet, as_text, as_workbook, as_xls

EPOCH = datetime.date(1970, 1, 1)


def european(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


# For each kind of column: how a value is drawn, and how people write it.
NUMBERS = [str, "{:,}".format, european, lambda value: str(value).replace(".", ","), "${:,}".format]
DATES = [f"{{:{style}}}".format for style in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y")]
KINDS = {
    "amount": (lambda draw: round(draw.uniform(-20, 3000), draw.randrange(5)), NUMBERS),
    "ratio": (lambda draw: round(draw.uniform(0, 9), draw.choice([1, 3])), NUMBERS),
    "count": (lambda draw: draw.randrange(5000), [str]),
    "rate": (lambda draw: draw.randrange(5, 60) / 100, [lambda value: f"{round(value * 100)}%"]),
    "day": (lambda draw: datetime.date(1940, 1, 1) + datetime.timedelta(draw.randrange(30_000)), DATES),
    "wait": (lambda draw: datetime.timedelta(seconds=draw.randrange(200_000)), [str]),
    "code": (lambda draw: draw.choice(["250.1", "250.10", "007", "7", "V30", "E11"]), [str]),
    "city": (lambda draw: draw.choice(["Nice", "São Paulo", 'The "Hub", B\nRear']), [str, str.upper]),
    "member": (lambda draw: draw.random() < 0.5, [str, int]),
}


class Case:
    """A seeded table with gaps, and one way to write each of its columns."""

    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self.names = draw.sample(list(KINDS), draw.randint(2, 6))
        self.styles = {name: draw.choice(KINDS[name][1]) for name in self.names}
        self.delimiter = draw.choice(",;\t|")

    def rows(self, count):
        draw = self.draw
        return [
            {name: None if draw.random() < 0.2 else KINDS[name][0](draw) for name in self.names}
            for _ in range(count)
        ]

    def written(self, rows):
        return [
            {name: None if row[name] is None else self.styles[name](row[name]) for name in self.names}
            for row in rows
        ]


def probability(model, row):
    """Worked out from the true values, apart from all reading."""
    beta, total = dict(zip(model["terms"], model["beta"], strict=True)), model["alpha"]
    for feature in model["features"]:
        name, value = feature["name"], row[feature["name"]]
        if value is None:
            total += beta[f"{name}[(missing)]"] + beta.get(name, 0) * feature.get("mean", 0)
        elif feature["type"] == "category":
            [level] = [level for level in feature["levels"] if level.lower() == str(value).lower()]
            total += beta[f"{name}[{level}]"]
        else:
            number = (
                (value - EPOCH).days if name == "day" else value.total_seconds() if name == "wait" else value
            )
            total += beta[name] * number
    return expit(total)


def grid(rows):
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def plain(value):
    return str(value) if isinstance(value, datetime.date | datetime.timedelta) else value


def files(case, rows):
    """As training's file was written, and as programs write the true values."""
    typed, texts = pa.Table.from_pylist(rows), case.written(rows)
    numbered = [{"id": f"row {index}"} | row for index, row in enumerate(rows)]
    return {
        "like training": as_text([{"id": "row"} | row for row in texts], case.delimiter).encode(),
        "JSON Lines of text": "\n".join(map(json.dumps, texts)).encode(),
        "JSON Lines": "\n".join(json.dumps(row, default=plain) for row in rows).encode(),
        "Parquet": as_parquet(typed, row_group_size=3),
        "Arrow": as_arrow(typed, pa.ipc.new_stream, rows=2),
        "xlsx": as_workbook(data=grid(numbered)),
        "xls": as_xls(grid(numbered)),
    }


@pytest.mark.parametrize("seed", range(12))
def test_a_row_has_one_score(api, seed):
    case = Case(seed)
    training = [row | {"y": case.draw.randrange(2)} for row in case.written(case.rows(150))]
    dataset = api.upload(as_text(training, case.delimiter).encode())["id"]
    options = {"target": "y", "features": case.names, "hyperparameters": {"penalty": 0.01}}
    model, rows = api.train(dataset=dataset, **options), case.rows(24)
    ref, cuts = model["ref"], [0, 1, *sorted(case.draw.sample(range(2, 24), 2)), 24]
    for start, stop in pairwise(cuts):
        batch = rows[start:stop]
        want = pytest.approx([probability(model, row) for row in batch], abs=1e-9)
        for name, content in files(case, batch).items():
            sent = api.post(f"/predict?model={ref}", content=content, headers={"Content-Type": "text/csv"})
            assert ok(sent)["probabilities"] == want, name
            assert api.predict(ref, dataset=api.upload(content)["id"])["probabilities"] == want, name
        true_values = [{name: plain(value) for name, value in row.items()} for row in batch]
        mixed = [case.draw.choice(pair) for pair in zip(true_values, case.written(batch), strict=True)]
        for data in (true_values, mixed):
            assert api.predict(ref, data=data)["probabilities"] == want
            inputs = [
                {"name": name, "shape": [len(data)], "datatype": "BYTES", "data": [row[name] for row in data]}
                for name in case.names
            ]
            reply = ok(api.post(f"/v2/models/{ref}/infer", json={"inputs": inputs}))
            assert reply["outputs"][1]["data"][1::2] == want
