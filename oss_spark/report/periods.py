"""Performance over time, from the figures that `evaluate` gives for each period."""

from xml.etree.ElementTree import Element

import numpy as np

from oss_spark.report.charts import Axis, Line, chart, tick_amount
from oss_spark.report.markup import el, is_defined, section
from oss_spark.report.segments import table_of_parts
from oss_spark.report.subject import Subject


def periods(subject: Subject) -> Element | None:
    parts = subject.figures.get("periods", [])
    if len(parts) < 2:
        return None
    unit, names = subject.figures["period_unit"], [part["period"] for part in parts]
    times = np.array(names, "datetime64[s]").astype(np.int64)
    x = Axis(
        f"{unit.capitalize()} (UTC)", times[0], times[-1], {times[at]: names[at] for at in (0, -1)}
    )

    def drawn(id_: str, title: str, measure: str, *styled: tuple[str, str, str]) -> Element:
        lines = [
            Line(
                style,
                name,
                times,
                [part[key] if is_defined(part, key) else np.nan for part in parts],
                style != "guide",
            )
            for style, name, key in styled
        ]
        values = np.nan_to_num([line.y for line in lines])
        y = Axis.covering(measure, values.min(), values.max(), tick_amount)
        return chart(id_, title, x, y, *lines)

    charts = [
        drawn(
            "ranking-over-time",
            "Ranking",
            "Average precision",
            ("model", "model", "average_precision"),
            ("guide", "guessing", "average_precision_of_guessing"),
        ),
        drawn(
            "quality-over-time",
            "Quality of the alerts",
            "Share",
            ("model", "precision", "precision"),
            ("accent", "recall", "recall"),
        ),
        drawn(
            "alerts-over-time",
            "Workload",
            "Rows",
            ("model", "alerts", "alerts"),
            ("accent", "positives", "positives"),
        ),
    ]
    if "saved" in subject.figures:
        charts.append(drawn("saved-over-time", "Money", "Saved", ("model", "saved", "saved")))
    table = table_of_parts(unit.capitalize(), list(names), parts)
    return section(
        "periods",
        "Over time",
        subject.source,
        f"By {unit} of {subject.model.event_time}, for the model's own goal. The first and the last "
        f"{unit} may be incomplete, and one with few positives varies much by chance.",
        el("div.charts", *charts),
        el("details", el("summary", f"The figures of each {unit}"), table),
    )
