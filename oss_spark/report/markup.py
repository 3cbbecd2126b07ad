"""The page's elements. They are built as a tree, so a user's text can never become markup."""

from collections.abc import Iterable, Mapping, Sequence
from math import floor, log10
from typing import Any
from xml.etree.ElementTree import Element

from oss_spark.core.scoring.rounding import rounded
from oss_spark.core.scoring.wording import printable

Content = Element | str | None
NOTHING = "\N{EN DASH}"  # in place of a figure that the rows do not define


def el(tag: str, *contents: Content, **attributes: object) -> Element:
    """``el("p.note", "text", aria_live="polite")`` is a paragraph of the class "note"."""
    name, *classes = tag.split(".")
    element = Element(name, {"class": " ".join(classes)} if classes else {})
    for key, value in attributes.items():
        element.set(key.rstrip("_").replace("_", "-"), printable(str(value)))
    for content in contents:
        if isinstance(content, Element):
            element.append(content)
        elif content and len(element):
            element[-1].tail = (element[-1].tail or "") + printable(content)
        elif content:
            element.text = (element.text or "") + printable(content)
    return element


def section(id_: str, title: str, source: str, lead: str | None, *contents: Content) -> Element:
    """``source`` says which rows the section's figures come from."""
    heading = el("header", el("h2", title), el("span.source", source), lead and el("p", lead))
    return el("section", heading, *contents, id=id_)


def facts(by_name: Mapping[str, Content]) -> Element:
    """A list of names and values, without those that have none."""
    known = {name: value for name, value in by_name.items() if value not in (None, "")}
    return el("dl.facts", *(el("div", el("dt", n), el("dd", v)) for n, v in known.items()))


def table(headings: Sequence[str], rows: Iterable[Sequence[Content]]) -> Element:
    """Each cell knows its heading, since a narrow screen shows a row as a block."""

    def as_row(cells: Sequence[Content]) -> Element:
        named = zip(headings[1:], cells[1:], strict=True)
        rest = (el("td", cell, data_heading=heading) for heading, cell in named)
        return el("tr", el("th", cells[0], scope="row"), *rest)

    head = el("thead", el("tr", *(el("th", heading, scope="col") for heading in headings)))
    return el("table.figures", head, el("tbody", *map(as_row, rows)))


def figure(figures: dict[str, Any], name: str) -> str:
    return rounded(figures, name) if is_defined(figures, name) else NOTHING


def is_defined(figures: dict[str, Any], name: str) -> bool:
    """With no alerts there is no precision, though the figures give 0 as scikit-learn does."""
    return figures.get(name) is not None and (name != "precision" or figures["alerts"] > 0)


def amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def bounds(figures: dict[str, Any], name: str) -> str:
    """The figure's interval, with as many digits as the figure."""
    return " to ".join(rounded(figures | {name: own}, name) for own in figures["intervals"][name])


def percent(share: float | None) -> str:
    """With one decimal, or as many as show two digits of a small share."""
    if share is None:
        return NOTHING
    decimals = max(1, -1 - floor(log10(share))) if share > 0 else 1
    return f"{share:.{min(decimals, 7)}%}"
