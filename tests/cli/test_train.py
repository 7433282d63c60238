import json
import math
import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.support.service import ok, wait_until


def test_training_prints_the_estimates(trained):
    assert "cli:1: the probability that y is 1" in trained.stdout
    row = next(line.split() for line in trained.stdout.splitlines() if "colour[red]" in line)
    assert row == ["colour[red]", "2.197", "1.633", "1.346", "0.1785", "9.000"]


def test_options_reach_the_fit_and_the_upload_is_deleted(api, logitd, tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("a.b;size;note;out\n" + "1;1,5;x;go\n2;?;x;stay\n1;2,5;x;stay\n2;3,5;x;go\n" * 5)
    before = api.items("/datasets")
    options = "--target out --positive go --features a.b,size --categorical a.b --missing-values ? --folds 2"
    options += " --penalty 0.5 --l1-ratio 0.1 --set reference.a.b=2 --set threshold=0.25 --json"
    model = json.loads(logitd("train", file, *options.split()).stdout)
    assert model["terms"] == ["a.b[1]", "size", "size[(missing)]"]
    assert (model["positive"], model["threshold"], model["validation"]["folds"]) == ("go", 0.25, 2)
    assert (model["hyperparameters"]["penalty"], model["hyperparameters"]["l1_ratio"]) == (0.5, 0.1)
    assert api.items("/datasets") == before


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--target colur", "colur"),
        ("--target y --set threshold", "FIELD=VALUE"),
        ("--target y --penalty nan", "penalty"),
        ("--target y --l1-ratio nan", "l1_ratio"),
        (
            "--target y --exclude id --set hyperparameters.max_iter=1 --set hyperparameters.solver=newton",
            "max_iter",
        ),
    ],
)
def test_a_refusal_or_a_failed_job_is_one_message(api, logitd, colours, options, named):
    before = api.items("/datasets")
    done = logitd("train", colours, *options.split(), status=1)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert named in done.stderr
    assert api.items("/datasets") == before


def test_names_cannot_steer_the_terminal(logitd, tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("\x1b]0;title\x07[bold]x:smile:,y\n" + "0,1\n0,0\n0,0\n1,1\n1,1\n1,0\n" * 2)
    done = logitd("train", file, "--target", "y")
    assert r"\x1b]0;title\x07[bold]x:smile:" in done.stdout
    assert "\x1b" not in done.output
    assert f"{math.log(4):.3f}" in done.stdout


def test_a_terminal_shows_progress_and_ctrl_c_cancels_the_job(api, service, tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("x,y\n" + "0,1\n0,0\n1,1\n1,0\n2,1\n" * 4000)
    options = "--target y --model interrupted --set hyperparameters.epochs=10000000"
    command = [sys.executable, "-m", "logitd", "train", file, *options.split(), "--url", service.url]
    screen, tty = pty.openpty()
    shown = bytearray()

    def shows(text):
        shown.extend(os.read(screen, 4096))
        return text in shown

    with subprocess.Popen(command, stdout=tty, stderr=tty, env=os.environ | {"TERM": "xterm"}) as client:
        os.close(tty)
        try:
            wait_until(lambda: shows(b"loss"))
            client.send_signal(signal.SIGINT)
            wait_until(lambda: shows(b"Cancelled the job."))
            assert client.wait(30) == 130
        finally:
            client.kill()
            os.close(screen)
    job = next(job for job in ok(api.get("/jobs"))["items"] if job["name"] == "interrupted")
    assert api.finish(job)["status"] == "cancelled"
