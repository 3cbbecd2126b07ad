"""A figure as text, with no more digits than its interval supports."""

from math import ceil, log10
from typing import Any

MOST_DECIMALS = 6


def rounded(figures: dict[str, Any], name: str) -> str:
    """``figures`` are as `assess` gives them."""
    return f"{figures[name]:.{_decimals(figures, name)}f}"


def with_interval(figures: dict[str, Any], name: str, as_percent: bool = False) -> str:
    decimals = _decimals(figures, name)
    form = f".{decimals - 2}%" if as_percent else f".{decimals}f"
    if name not in figures["intervals"]:
        return f"{figures[name]:{form}}"
    low, high = figures["intervals"][name]
    return f"{figures[name]:{form}} (95%: {low:{form}} to {high:{form}})"


def _decimals(figures: dict[str, Any], name: str) -> int:
    """The last digit shown is the first that the interval leaves in doubt, and at least the second."""
    low, high = figures["intervals"].get(name, (0, 1))
    return min(max(ceil(-log10((high - low) / 2 + 1e-300)), 2), MOST_DECIMALS)
