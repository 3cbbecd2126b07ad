"""Models as unchanging versions, and which of them is current.

    versions/<id>/            a model folder, never changed
    current/<as of>_<n>_<id>  an empty file for each promotion; the last by name is current
    withdrawn/...             promotions that were rolled back

A promotion creates one file and a rollback renames one, so both are atomic. Since the date sorts
first, a backfill cannot replace a newer model, however runs overlap.
"""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from oss_spark.core.scoring.model import Model
from oss_spark.core.scoring.model_file import model_id
from oss_spark.errors import InputError
from oss_spark.io.models import read_folder, write_folder
from oss_spark.io.paths import is_hidden, locate
from oss_spark.io.publishing import put_in_place, staging
from oss_spark.io.swapping import recover

_STAMP = "%Y%m%dT%H%M%S"


def open_model(text: str, goal: str | None = None) -> Model:
    """A model folder, or the current model of a registry."""
    path = locate(text)
    registry = Registry(path)
    model = registry.current() if (path / "current").is_dir() else read_folder(path)
    if model is None:
        raise InputError(f"The registry {path} has no current model; promote one first.")
    return model.with_goal(goal) if goal else model


def _is_whole(version: Path) -> bool:
    try:
        return model_id(read_folder(version)) == version.name
    except InputError:
        return False


@dataclass(frozen=True)
class Registry:
    root: Path

    def current(self) -> Model | None:
        id_ = self.current_id()
        return read_folder(self.root / "versions" / id_) if id_ else None

    def current_id(self) -> str | None:
        return next((name.split("_")[-1] for name in reversed(self._records("current"))), None)

    def has_newer_than(self, as_of: datetime) -> bool:
        return any(name.split("_")[0] > f"{as_of:{_STAMP}}" for name in self._records("current"))

    def has_withdrawn(self, id_: str) -> bool:
        return any(name.endswith(id_) for name in self._records("withdrawn"))

    def keep(self, model: Model) -> str:
        id_ = model_id(model)
        version = self.root / "versions" / id_
        (self.root / "current").mkdir(parents=True, exist_ok=True)
        recover(version)
        if not _is_whole(version):
            with staging(version) as staged:
                write_folder(model, staged)
                try:
                    if not _is_whole(version):
                        put_in_place(staged, version)
                except OSError:
                    if not _is_whole(version):  # or else an overlapping run kept the same model
                        raise
        return id_

    def promote(self, id_: str, as_of: datetime) -> None:
        serial = len(self._records("current")) + len(self._records("withdrawn"))
        (self.root / "current" / f"{as_of:{_STAMP}}_{serial:06}_{id_}").open("wb").close()

    def roll_back(self) -> None:
        records = self._records("current")
        of_current = [name for name in records if name.endswith(str(self.current_id()))]
        if len(records) == len(of_current):
            raise InputError(
                f"The registry {self.root} has no earlier model; promote a new one instead."
            )
        (self.root / "withdrawn").mkdir(exist_ok=True)
        for name in of_current:  # the last goes last, so a reader sees one change
            (self.root / "current" / name).rename(self.root / "withdrawn" / name)

    def _records(self, kind: str) -> list[str]:
        folder = self.root / kind
        return (
            sorted(p.name for p in folder.iterdir() if not is_hidden(p)) if folder.is_dir() else []
        )
