"""Writes this release's data folder, with its answers, as a fixture that every later release must open.

python -m tests.drills.store_folder
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from logitd.jobs.schemas import TITANIC
from tests.support.examples import TOY
from tests.support.service import Service, ok

STORED = Path(__file__).parents[1] / "service" / "stored"
LOANS = "age,plan,since,left\n" + "".join(
    f"{'' if n % 11 == 0 else 20 + n % 37},{('basic', 'pro', 'größe', '')[n % 4]},2024-{1 + n % 12:02}-15,"
    f"{'yes' if n * n % 7 < 2 else 'no'}\n"
    for n in range(120)
)


def copy_folder(source, target):
    """The backup in docs/operations.md, which is safe while the service runs."""
    shutil.copytree(source / "files", target / "files")
    with closing(sqlite3.connect(source / "logitd.db")) as database:
        database.execute("VACUUM INTO ?", [str(target / "logitd.db")])
    shutil.copytree(source / "files", target / "files", dirs_exist_ok=True)


def fill(api):
    """One of everything that is stored. Returns the requests whose answers must never change."""
    dataset = api.upload(LOANS)["id"]
    loans = {"model": "loans", "dataset": dataset, "target": "left", "features": ["age", "plan", "since"]}
    api.train(**loans, validation={"folds": 3}, threshold="f1")
    api.train(**loans, hyperparameters={"penalty": "cv", "l1_ratio": 0.5})
    api.train(**loans)
    ok(api.delete("/models/loans:3"), 204)
    for number in (2, 1):
        ok(api.put("/models/loans/aliases/production", json={"version": number, "note": "Signed off"}))
    api.train(**TITANIC)
    failed = api.job(X=[[0], [1]], y=[0, 1], hyperparameters={"estimator": "mle"})
    paths = ["/models", "/models/loans/versions", "/models/loans/aliases", "/models/titanic/coefficients"]
    paths += ["/models/loans", "/models/loans:2", f"/datasets/{dataset}", f"/jobs/{failed['id']}"]
    scoring = [
        {"model": "loans", "dataset": dataset, "interval": 0.95},
        {"model": "loans:2", "dataset": dataset},
    ]
    return [
        *({"method": "GET", "url": path} for path in paths),
        *({"method": "POST", "url": "/predict", "json": body} for body in scoring),
    ]


def main():
    with tempfile.TemporaryDirectory() as temporary:
        live, copy = Path(temporary) / "live", Path(temporary) / "copy"
        with Service(live) as service:
            answers = [[request, ok(service.api.request(**request))] for request in fill(service.api)]
            service.terminate()
        with Service(live, "--no-worker") as service:
            service.api.submit(**TOY, model="queued")
            copy_folder(live, copy)
        (copy / "answers.json").write_text(json.dumps(answers))
        print(shutil.make_archive(STORED / version("logitd"), "zip", copy))


if __name__ == "__main__":
    main()
