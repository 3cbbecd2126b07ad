import doctest
import re
import shlex
from pathlib import Path

import pytest

import demo
from oss_spark.cli.main import main
from oss_spark.sklearn import classifier, samplers
from samples import card_log

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize("name", ["scikit-learn", "spark", "serving"])
def test_a_pages_examples_run(name, request, table, fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_parquet("payments.parquet", coerce_timestamps="us")
    fitted.save("model")
    names = {"spark": request.getfixturevalue("spark")} if name == "spark" else {}
    examples = re.findall(r"```python\n(.+?)```", (ROOT / "docs" / f"{name}.md").read_text(), re.S)
    assert examples
    # The shared JVM has its own working folder.
    exec("\n".join(examples).replace('"./', f'"{tmp_path}/'), names)


def test_the_way_from_a_log_to_daily_scores_runs(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, log = (ROOT / "docs/history.md").read_text(), card_log(6000)
    log.to_parquet("log.parquet")
    log[log["at"] >= "2024-04-09"].drop(columns="fraud").to_parquet("today.parquet")
    commands = re.findall(r"^oss-spark (.+)", page, re.M)
    assert [main(shlex.split(command)) for command in commands] == [0] * 4
    exec(re.findall(r"```python\n(.+?)```", page, re.S)[0], {})
    assert "Scoring looks back 32 days" in " ".join(capsys.readouterr().out.split())


def test_the_tutorial_runs_and_shows_real_output(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    demo.save_flights()
    page = (ROOT / "docs/tutorial.md").read_text()
    commands = re.findall(r"^oss-spark (.+)", page, re.M)
    assert [main(shlex.split(command)) for command in commands] == [0] * 5
    printed = {line.rstrip() for line in capsys.readouterr().out.splitlines()}
    shown = re.findall(r"```text\n(.+?)```", page + (ROOT / "README.md").read_text(), re.S)
    lines = {
        line
        for line in "".join(shown).splitlines()
        if not line.startswith(("Model id", "Versions"))
    }
    assert len(lines) > 15
    assert lines - printed == set()
    assert (
        "humid is 85.96, which raises the risk"
        in Path("demo/alerts.csv").read_text().split("\n")[1]
    )


@pytest.mark.parametrize("module", [classifier, samplers])
def test_docstring_examples(module):
    result = doctest.testmod(module)
    assert (result.failed, result.attempted > 0) == (0, True)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    links = [
        (page.parent / (file or page.name), anchor)
        for page in PAGES
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text())
    ]
    assert links
    assert [file for file, _ in links if not file.exists()] == []
    assert [
        (file, anchor) for file, anchor in links if anchor and anchor not in anchors(file)
    ] == []
