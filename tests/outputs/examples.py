"""A table with all that an export or a page could trip on."""

import datetime

import numpy as np

AMOUNT = 'amount "net" `£`'
PLAN = "plan'); DROP TABLE t; --"
MARKUP = "<script>alert(1)</script>"
PLANS = ["O'Brien", "back\\slash", "100%", "crème", "two  spaces", MARKUP, None]
TYPES = {
    AMOUNT: "number",
    "select": "number",
    "probability": "number",
    PLAN: "text",
    "zip": "text",
    "floor": "integer",
    "member": "boolean",
    "_0": "text",
    "joined": "date",
    "exposure": "number",
}


def awkward_rows(count=600, seed=0):
    random = np.random.default_rng(seed)

    def pick(*values):
        return values[random.integers(len(values))]

    return [
        {
            AMOUNT: pick(None, *random.normal(50, 20, 5).tolist()),
            "select": random.normal(),
            "probability": random.uniform(0, 1e-6),
            PLAN: pick(*PLANS),
            "zip": pick("01234", "1234", "99"),
            "floor": pick(-1, 2, 10),
            "member": pick(True, False),
            "_0": pick("yes", "no"),
            "joined": pick(
                None, *[str(datetime.date(2020, 1, 1) + datetime.timedelta(random.uniform(0, 900)))] * 9
            ),
            "exposure": random.normal(0, 0.1),
        }
        for _ in range(count)
    ]


def awkward_request():
    rows = awkward_rows()
    noise = np.random.default_rng(1).logistic(size=len(rows))
    for row, luck in zip(rows, noise, strict=True):
        margin = 3 * row["select"] + PLANS.index(row[PLAN]) / 3 - row["member"] + (row[AMOUNT] or 0) / 50 - 1
        row["left"] = "yes" if margin + luck > 0 else "no"
    features = [name for name in TYPES if name != "exposure"]
    return {
        "data": rows,
        "target": "left",
        "features": features,
        "categorical": ["floor", "zip"],
        "offset": "exposure",
    }
