import csv
import io
import json

import pyarrow.ipc
import pyarrow.parquet
import pytest

pytestmark = pytest.mark.usefixtures("trained")
PROBABILITIES = pytest.approx([0.25] * 4 + [0.75] * 4, abs=1e-6)


@pytest.fixture
def strangers(tmp_path):
    file = tmp_path / "strangers.csv"
    file.write_text("colour\nred\ngreen\n")
    return file


def test_the_header_can_be_named(logitd, tmp_path):
    file = tmp_path / "titled.csv"
    file.write_text("survey\ncolour\nred\n")
    [row] = csv.DictReader(io.StringIO(logitd("predict", "cli", file, "--header", "2").stdout))
    assert float(row["probability"]) == pytest.approx(0.75)


def test_a_pipe_gets_csv_and_nothing_else(logitd, colours):
    done = logitd("predict", "cli", colours, "--keep", "id")
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert [float(row["probability"]) for row in rows] == PROBABILITIES
    assert (rows[7]["id"], rows[7]["label"]) == ("row7", "1")
    assert done.stderr == "Scored by cli:1.\n"


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("scores.parquet", lambda file: pyarrow.parquet.read_table(file)["probability"].to_pylist()),
        ("scores.arrow", lambda file: pyarrow.ipc.open_file(file).read_all()["probability"].to_pylist()),
        ("scores.JSON", lambda file: json.loads(file.read_text())["probabilities"]),
    ],
)
def test_the_output_name_chooses_the_format(logitd, colours, tmp_path, name, read):
    logitd("predict", "cli", colours, "-o", tmp_path / name)
    assert read(tmp_path / name) == PROBABILITIES


def test_a_refusal_leaves_the_old_output(logitd, strangers, tmp_path):
    (output := tmp_path / "scores.csv").write_text("old")
    assert "green" in logitd("predict", "cli", strangers, "-o", output, status=1).stderr
    assert output.read_text() == "old"


@pytest.mark.parametrize("output", ["scores.csv", "scores.json"])
def test_warnings_are_shown(logitd, strangers, tmp_path, output):
    done = logitd("predict", "cli", strangers, "--unknown", "average", "-o", tmp_path / output)
    assert "Warning" in done.stderr and "colour" in done.stderr


@pytest.mark.parametrize(
    ("output", "named"),
    [("strangers.csv", "replace"), ("scores.txt", ".parquet"), ("no/scores.csv", "folder")],
)
def test_a_bad_output_is_refused(logitd, strangers, tmp_path, output, named):
    assert named in logitd("predict", "cli", strangers, "-o", tmp_path / output, status=1).stderr
    assert strangers.read_text() == "colour\nred\ngreen\n"
