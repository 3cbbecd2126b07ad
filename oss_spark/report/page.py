"""The sections in their order, as one file that needs no other."""

import json
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from oss_spark.core.scoring.model import Model
from oss_spark.report import overview
from oss_spark.report.chooser import chooser, chooser_data
from oss_spark.report.columns import columns
from oss_spark.report.curves import curves
from oss_spark.report.markup import el
from oss_spark.report.periods import periods
from oss_spark.report.segments import segments
from oss_spark.report.subject import Subject
from oss_spark.workflows.comparison import Evaluation

# How every page starts, by which an earlier one is recognised.
OPENING = b"<!doctype html><!-- a report of oss_spark -->\n"

_SECTIONS = (
    overview.heading,
    overview.result,
    overview.notes,
    chooser,
    curves,
    segments,
    periods,
    columns,
    overview.evaluated_rows,
    overview.training,
)


def write_page(path: Path, about: Model | Evaluation, **origin: str | None) -> None:
    """``origin`` is as in `Subject`. The file is opened only once the page is complete."""
    page = _render(Subject.of(about, origin))
    with path.open("wb") as file:
        file.write(page)


def _render(subject: Subject) -> bytes:
    head = el(
        "head",
        el("meta", charset="utf-8"),
        el("meta", name="viewport", content="width=device-width, initial-scale=1"),
        el("title", overview.title(subject)),
        el("link", rel="icon", href="data:,"),
        _verbatim("style", _read("page.css")),
    )
    # With no "<" left, no name in the data can end the script element.
    data = json.dumps(chooser_data(subject), separators=(",", ":")).replace("<", "\\u003c")
    body = el(
        "body",
        el("main", *(section(subject) for section in _SECTIONS)),
        _verbatim("script", data, id="data", type="application/json"),
        _verbatim("script", _read("page.js")),
    )
    html = tostring(el("html", head, body, lang="en"), "unicode", method="html")
    return OPENING + f"{html}\n".encode()


def _verbatim(tag: str, text: str, **attributes: str) -> Element:
    element = Element(tag, attributes)
    element.text = text
    return element


def _read(name: str) -> str:
    return files("oss_spark.report").joinpath(name).read_text("utf-8")
