"""The manual's examples run as they are written."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def run(service):
    def run(program, code):
        code = code.replace("localhost:8000", f"127.0.0.1:{service.port}")
        code = code.replace(".venv/bin/logitd", f"LOGITD_URL={service.url} {sys.executable} -m logitd")
        return subprocess.run(
            [program, "-c", code], cwd=ROOT, check=True, text=True, stdout=subprocess.PIPE
        ).stdout

    return run


def last_reply(output):
    return json.loads(output[output.rindex("}{") + 1 :])


def test_the_readme_leads_to_a_titanic_prediction(run):
    _, curl, command_line = (
        block.replace('"titanic"', '"readme"').replace("model titanic", "model readme")
        for block in blocks("README.md", "sh")
    )
    reply = last_reply(run("sh", curl))
    assert (reply["probabilities"], reply["labels"]) == ([pytest.approx(0.8853234)], ["Yes"])
    assert "Class[3rd]" in run("sh", command_line)


def test_the_training_examples(run):
    assert last_reply(run("sh", *blocks("docs/training.md", "sh")))["terms"] == ["hours", "absences"]
    assert "Class[3rd]    -1.778 ± 0.172" in run(sys.executable, *blocks("docs/training.md", "python"))


def test_the_formula_example(run):
    assert last_reply(run("sh", *blocks("docs/formulas.md", "sh")))["terms"][-1] == "Class[Crew]:Sex[Male]"


def test_the_worked_example_recovers_the_truth_and_prints_what_the_page_shows(run):
    output = run(sys.executable, *blocks("docs/statistics.md", "python"))
    assert [output] == blocks("docs/statistics.md", "text")
    intervals = re.findall(r"from (\S+) to (\S+)", output)
    assert all(
        float(low) < truth < float(high) for (low, high), truth in zip(intervals, (5, -1), strict=True)
    )
    logistic, linear = map(float, re.findall(r"(\S+)%", output))
    assert logistic > linear


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
