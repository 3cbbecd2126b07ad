import doctest
import re
import shlex
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("module", [classifier, samplers])
def test_docstring_examples(module):
    result = doctest.testmod(module)
    assert (result.failed, result.attempted > 0) == (0, True)


def test_links_lead_somewhere():
    links = [
        page.parent / link
        for page in PAGES
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
