"""Words that the commands' summary and the report share."""

from typing import Any

from oss_spark.core.scoring.rounding import with_interval


def difference_in_words(rival: dict[str, Any]) -> str:
    """``rival`` is what `evaluate` gives as "score_col"."""
    low, high = rival["difference"]["intervals"]["average_precision"]
    verdict = "The model is not clearly better or worse"
    if low > 0 or high < 0:
        verdict = f"The model is {'better' if low > 0 else 'worse'}"
    gap = with_interval(rival["difference"], "average_precision")
    return f"{verdict}: its average precision less that of {rival['name']} is {gap}."


def printable(text: str) -> str:
    """With control characters spelled out, so that a user's text cannot hide or move other text."""
    return "".join(own if own.isprintable() else repr(own)[1:-1] for own in text)
