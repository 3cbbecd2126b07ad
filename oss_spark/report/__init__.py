"""One offline HTML page. It holds aggregates only, so its size does not grow with the rows.

`page` puts the sections in order: `overview`, `chooser`, `curves`, `segments`, `periods` and
`columns`. Each builds its part from a `subject`, with `markup` and `charts`.
"""

from os import PathLike
from pathlib import Path

from oss_spark.core.scoring.model import Model
from oss_spark.errors import InputError, python_messages
from oss_spark.report.page import OPENING, write_page
from oss_spark.workflows.comparison import Evaluation

__all__ = ["write_report"]


@python_messages()
def write_report(path: str | PathLike[str], about: Model | Evaluation) -> None:
    """Write the page of what an ``evaluate`` returned, or of a model's held-out rows.

    It replaces an earlier report, and no other file.
    """
    if not isinstance(about, Model | Evaluation):
        raise InputError(
            f"A {type(about).__name__} cannot be reported on; give what evaluate returned, or a "
            "model: oss_spark.load(...), a classifier's model_, or a Spark model's trained."
        )
    path = Path(path)
    if path.exists() and not _is_report(path):
        raise InputError(f"{path} exists and is not a report; remove it or choose another path.")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_page(path, about)


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(OPENING)) in (OPENING, b"")
