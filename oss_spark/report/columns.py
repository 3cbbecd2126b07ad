"""Each column's importance and effect: bars for the leading ones, and a sentence for all."""

from dataclasses import replace
from math import exp
from xml.etree.ElementTree import Element

import numpy as np

from oss_spark.core.scoring.effects import ColumnEffect, Curve, Step, column_effects
from oss_spark.io.secrets import without_people
from oss_spark.report.markup import el, percent, section
from oss_spark.report.subject import FROM_TRAINING, Subject

_N_WITH_BARS = 12
_MAX_LISTED = 1000
_SLIGHT = 0.03  # a difference in log-odds that is not worth a sentence
_LEAST_SCALE = 0.5  # the log-odds of a full bar, so that a slight effect looks slight
_MAX_REVERSAL = 0.15  # the share of a curve's movement that may go against its direction
_TIMES = "\N{MULTIPLICATION SIGN}"


def columns(subject: Subject) -> Element:
    effects = column_effects(subject.model)
    used = [own for own in effects if own.importance or own.constraint]
    unused = [own.name for own in effects if not (own.importance or own.constraint)]
    leading, others = used[:_N_WITH_BARS], used[_N_WITH_BARS:_MAX_LISTED]

    def entry(effect: ColumnEffect, has_bars: bool) -> Element:
        way = effect.constraint
        name = el("span", effect.name, " ", way and el("span.mark", f"constrained: {way}"))
        article = el("article", el("h3", name, el("span.importance", percent(effect.importance))))
        for curve in map(_masked, effect.curves if has_bars else effect.curves[:1]):
            article.append(el("p", in_words(curve)))
            if has_bars:
                article.append(_bars(curve))
        return article

    return section(
        "columns",
        "What each column does",
        FROM_TRAINING,
        "Beside each name is the column's share of how far all columns move the scores. A factor such "
        f"as {_TIMES}2 is what a value does to the odds of an average row. It describes the model, and "
        "proves no cause. Columns that carry the same information share the effect. "
        "Each table's bars have their own scale.",
        el("div.cards", *(entry(own, has_bars=True) for own in leading)),
        el("div.others", *(entry(own, has_bars=False) for own in others)),
        _and_the_rest(len(used) - _MAX_LISTED, unused),
    )


def _masked(curve: Curve) -> Curve:
    """A category that is common enough for the model to name may still be someone's address."""
    steps = [step._replace(name=without_people(step.name)) for step in curve.steps]
    return curve if curve.is_ordered else replace(curve, steps=steps)


def in_words(curve: Curve) -> str:
    """The direction, and the two ends."""
    found = _direction(curve.steps, curve.is_ordered)
    if curve.missing and abs(curve.missing.log_odds) >= _SLIGHT:
        leads = all(abs(curve.missing.log_odds) > abs(step.log_odds) for step in curve.steps)
        found.insert(0 if leads else 1, f"a missing value gives {_factor(curve.missing)}")
    text = "; ".join(found) or "little effect on its own"
    return f"By {curve.subject}: {text}." if curve.subject else f"{text[0].upper()}{text[1:]}."


def _direction(steps: list[Step], is_ordered: bool) -> list[str]:
    log_odds = np.array([step.log_odds for step in steps])
    if not steps or np.ptp(log_odds) < _SLIGHT:
        return []
    moves = np.diff(log_odds)
    share_up = moves[moves > 0].sum() / abs(moves).sum()
    if is_ordered and min(share_up, 1 - share_up) <= _MAX_REVERSAL:
        verb = "raise" if share_up > 0.5 else "lower"
        return [f"higher values {verb} the risk, from {_end(steps[0])} to {_end(steps[-1])}"]
    highest, lowest = steps[log_odds.argmax()], steps[log_odds.argmin()]
    ends = f"it ranges from {_end(lowest)} to {_end(highest)}"
    return [f"no one direction: {ends}" if is_ordered else ends]


def _end(step: Step) -> str:
    return f"{_factor(step)} ({step.name})"


def _factor(step: Step) -> str:
    factor = exp(np.clip(step.log_odds, -20, 20))
    return _TIMES + (f"{factor:.2f}" if 0.1 <= factor < 10 else f"{float(f'{factor:.2g}'):,g}")


def _bars(curve: Curve) -> Element:
    widest = max([_LEAST_SCALE, *(abs(step.log_odds) for step in curve.all_steps)])

    def row(step: Step) -> Element:
        width = f"width:{50 * abs(step.log_odds) / widest:.1f}%"
        bar = el("span.raises" if step.log_odds > 0 else "span.lowers", style=width)
        cells = el("td", percent(step.share)), el("td", _factor(step)), el("td.bar", bar)
        return el("tr", el("th", step.name, scope="row"), *cells)

    head = el("tr", *(el("th", text, scope="col") for text in ("Value", "Rows", "Odds")), el("td"))
    return el("table.effect", el("thead", head), el("tbody", *map(row, curve.all_steps)))


def _and_the_rest(n_unlisted: int, unused: list[str]) -> Element:
    texts = [f"{n_unlisted:,} less important columns are not listed."] * (n_unlisted > 0)
    if unused:
        more = f", and {len(unused) - _MAX_LISTED:,} more" * (len(unused) > _MAX_LISTED)
        texts.append(f"Without effect: {', '.join(unused[:_MAX_LISTED])}{more}.")
    return el("p", " ".join(texts))
