"""The worked example of docs/credit-model.md."""

import re
import shlex
from pathlib import Path

from applicants import applicants
from oss_spark.cli.main import main

PAGE = (Path(__file__).parents[1] / "docs/credit-model.md").read_text()


def test_the_way_from_loans_to_decisions_runs_and_stops_at_a_broken_feed(
    capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    applicants(6000).to_parquet("loans.parquet")
    applicants(3000, seed=1).to_parquet("later-loans.parquet")
    today = applicants(500, seed=2).drop(columns="default")
    today.to_parquet("applications.parquet")
    commands = list(map(shlex.split, re.findall(r"^oss-spark (.+)", PAGE, re.M)))
    assert list(map(main, commands)) == [0] * 3
    assert Path("report.html").stat().st_size

    capsys.readouterr()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.+?)```", PAGE, re.S)), names)
    assert capsys.readouterr().out.count("which raises the risk") == 3
    model = names["model"]
    assert (
        model.probability(today.eval("income = income * 1.1")) <= model.probability(today)
    ).all()

    published = Path("decisions.csv").read_bytes()
    today.assign(age=today["age"].mask(today.index % 4 == 0)).to_parquet("applications.parquet")
    assert main([*commands[-1], "--overwrite"]) == 2
    assert re.search(r"^Error: .+", PAGE, re.M)[0] in capsys.readouterr().err
    assert Path("decisions.csv").read_bytes() == published
