import doctest
import re
from pathlib import Path

import pytest

from oss_spark.sklearn import classifier, samplers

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
