"""The errors, of which users are meant to read one."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """The user can fix this; the commands print it without a traceback."""


class InputChanged(InputError):
    """Two passes over a table saw different rows."""

    def __init__(self) -> None:
        super().__init__("The input changed while it was being read; save a copy, and use that.")


class NeedsSpark(Exception):
    """Threads cannot do what was asked, and Spark can. The message names that thing."""


def in_python_words(text: str) -> str:
    """With keywords in place of the flags that a message names."""

    def keyword(flag: re.Match[str]) -> str:
        return flag[1].replace("-", "_") + (f"={flag[2]}" if flag[2] else "")

    return re.sub(r"(?<= )--([a-z][a-z-]+)(?: (\d+))?", keyword, text)


@contextmanager
def python_messages() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (in_python_words(str(error)),)
        raise


def warn(notes: Iterable[str]) -> None:
    """In Python nobody is shown a summary, so its notes are warnings."""
    for note in notes:
        warnings.warn(in_python_words(note), stacklevel=3)


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a sentence about a name that is not among ``known``."""
    names = list(known)
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    if close := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[close[0]]!r}?"
    return f"choose from {listing(names)}."


def listing(values: Iterable[object], limit: int = 12) -> str:
    shown = [repr(value) for value in values]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def require_columns(names: Iterable[str], columns: Iterable[str], role: str) -> None:
    known = dict.fromkeys(columns)
    for name in names:
        if name not in known:
            raise InputError(f"The input has no column {name!r} ({role}); {suggest(name, known)}")


def first_line(cause: object) -> str:
    """The start of another library's message, to quote inside one of ours."""
    return str(cause).strip().partition("\n")[0][:200].rstrip(".")


def raised_remotely(error: Exception) -> InputError | None:
    """Dig an executor's InputError out of the stack traces that Spark wraps it in."""
    found = re.search(r"oss_spark\.errors\.InputError: (.+)", str(error))
    return InputError(found[1]) if found else None
