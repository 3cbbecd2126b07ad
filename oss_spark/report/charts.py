"""Line charts as inline SVG, which scales to a phone or a sheet of paper and needs no script."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import ArrayLike

from oss_spark.core.jit import Array
from oss_spark.report.markup import el

# The plot's box, in the units of a chart that is 300 by 250.
_LEFT, _TOP, _WIDTH, _HEIGHT = 64, 8, 214, 200
_MAX_TICKS = 6
_SUFFIXES = (1e9, "B"), (1e6, "M"), (1e3, "k"), (1, "")
_SHORT_TICK = 7  # characters; a longer one would stick out, if it were centred at an axis's end
_MAX_JOINED = 62  # more points than this would make a tangle, and so stand alone


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def covering(
        cls, title: str, low: float, high: float, as_text: Callable[[float], str]
    ) -> "Axis":
        """Between round numbers, and with 0."""
        low, high = min(low, 0), max(high, 0) if low or high else 1
        steps = 10 ** np.floor(np.log10(high - low)) * np.array([0.2, 0.5, 1, 2])
        step = steps[np.argmax((high - low) / steps <= _MAX_TICKS - 1)]
        ticks = step * np.arange(np.floor(low / step), np.ceil(high / step - 1e-9) + 1)
        return cls(title, ticks[0], ticks[-1], {tick: as_text(tick) for tick in ticks})

    @classmethod
    def of_shares(cls, title: str, top: float = 1) -> "Axis":
        return cls.covering(title, 0, top, tick_percent)

    def place(self, values: ArrayLike) -> Array:
        """From 0 at the low end to 1 at the high end."""
        return ((np.asarray(values, float) - self.low) / (self.high - self.low or 1)).clip(0, 1)


class Line(NamedTuple):
    style: str  # a class of page.css: "model", "rival", "accent" or "guide"
    name: str
    x: ArrayLike
    y: ArrayLike  # NaN leaves a gap
    has_points: bool = False


def chart(id_: str, title: str, x: Axis, y: Axis, *lines: Line, has_dot: bool = False) -> Element:
    """With ``has_dot``, page.js marks the chosen threshold."""
    plot = el("svg.plot", x=_LEFT, y=_TOP, width=_WIDTH, height=_HEIGHT)
    plot.extend([*_ticks(x, y), *(part for line in lines[::-1] for part in _drawn(line, x, y))])
    keys = [el(f"li.{line.style}", line.name) for line in lines]
    if has_dot:
        plot.append(el("circle.dot", r=5, id=f"{id_}-dot", visibility="hidden"))
        keys.append(el("li.dot", "chosen threshold"))
    drawing = el(
        "svg",
        plot,
        el("text", x.title, x=_LEFT + _WIDTH / 2, y=244),
        el("text", y.title, transform=f"translate(11 {_TOP + _HEIGHT / 2}) rotate(-90)"),
        viewBox="0 0 300 250",
        role="img",
        aria_label=f"{y.title} against {x.title}",
    )
    return el("figure", el("figcaption", title), drawing, el("ul.legend", *keys), id=id_)


def tick_percent(share: float) -> str:
    return f"{np.format_float_positional(float(f'{100 * share:.6g}'), trim='-')}%"


def tick_amount(amount: float) -> str:
    size, suffix = next(own for own in _SUFFIXES if abs(amount) >= own[0] or own[0] == 1)
    return f"{amount / size:.6g}{suffix}"


def _ticks(x: Axis, y: Axis) -> Iterator[Element]:
    for value, text in x.ticks.items():
        at = f"{x.place(value) * _WIDTH:.1f}"
        yield el("path.grid", d=f"M{at} 0V{_HEIGHT}")
        side = {x.low: ".start", x.high: ".end"}.get(value, "") if len(text) > _SHORT_TICK else ""
        yield el(f"text.x{side}", text, x=at, y=_HEIGHT + 16)
    for value, text in y.ticks.items():
        at = f"{(1 - y.place(value)) * _HEIGHT:.1f}"
        yield el("path.grid", d=f"M0 {at}H{_WIDTH}")
        yield el("text.y", text, x=-5, y=at)


def _drawn(line: Line, x: Axis, y: Axis) -> Iterator[Element]:
    points = np.column_stack([x.place(line.x) * _WIDTH, (1 - y.place(line.y)) * _HEIGHT]).round(1)
    is_known = ~np.isnan(points).any(axis=1)
    moves = np.where(np.append(False, is_known[:-1]), "L", "M")[is_known]
    known = points[is_known].tolist()
    path = "".join(f"{move}{a:g} {b:g}" for move, (a, b) in zip(moves, known, strict=True))
    if not line.has_points or len(known) <= _MAX_JOINED:
        yield el(f"path.{line.style}", d=path)
    if line.has_points:
        yield from (el(f"circle.{line.style}", cx=a, cy=b, r=2) for a, b in known)
