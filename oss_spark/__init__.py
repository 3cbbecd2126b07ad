"""Find rare events in large tables. Importing this starts nothing and loads no library."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from oss_spark.errors import InputError

if TYPE_CHECKING:
    from oss_spark.core.scoring.model import Model

__all__ = ["InputError", "__version__", "load", "save", "warm_up"]
__version__ = "0.2.0"


def load(path: str | PathLike[str]) -> "Model":
    """Open a model folder, whichever interface saved it. Needs neither Spark nor Java."""
    from oss_spark.io.models import read_folder

    return read_folder(Path(path))


def save(model: "Model", path: str | PathLike[str]) -> None:
    """Write a new model folder. It appears whole or not at all, and replaces nothing."""
    from oss_spark.io.models import write_folder
    from oss_spark.io.publishing import publishing

    if Path(path).exists():
        raise InputError(f"{path} already exists; remove it or choose another path.")
    with publishing(Path(path).absolute(), overwrite=False) as staged:
        write_folder(model, staged)


def warm_up() -> None:
    """Compile every kernel that is not yet on disk, and load them all, so that no later call waits."""
    from oss_spark import warming

    warming.warm_up()
