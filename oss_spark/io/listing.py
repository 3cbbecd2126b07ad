"""Every file under an input, and the columns that their folders' names give.

Each file is either read or refused by name, so that no rows go missing unnoticed.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from oss_spark.engines.file_format import NULL_PARTITION, partition_text
from oss_spark.errors import InputError
from oss_spark.io.paths import is_hidden
from oss_spark.io.plain_files import require_plain_files, require_plain_parents

_PARTITION_TYPES = pa.int32(), pa.int64(), pa.float64(), pa.date32(), pa.timestamp("us")
_NOT_INPUT = ("_temporary", "lost+found")
_MAY_BE_EMPTY = ("json", "libsvm")  # a job writes such a part where a task had no rows


@dataclass(frozen=True)
class Listing:
    files: list[Path]  # in order, without the empty ones
    empty: list[Path]
    sizes: list[int]
    partitions: dict[str, pa.Array]  # by column: each file's value
    has_plain_folders: bool
    chosen_folders: list[Path] | None = None  # if these are only some of the partitions

    @classmethod
    def of(cls, roots: list[Path], name: str) -> "Listing":
        require_plain_parents(roots)
        found = [entry for root in roots for entry in _walk(root, [])]
        endings = {_ending(path) for path, _, size in found if size and not is_hidden(path)} - {""}
        kept = []
        for path, folders, size in found:
            is_skipped = path.name.startswith("_") or any(
                own[0] == "_" and "=" not in own for own in folders
            )
            if path.name.endswith("._COPYING_") or (
                is_skipped and size and _ending(path) in endings
            ):
                raise InputError(
                    f"{path} looks like part of the input, but its name marks it as unfinished or "
                    "hidden; rename it, or move it away."
                )
            if size and (not is_skipped or path in roots):
                kept.append((path, folders, size))
        if not kept:
            raise InputError(f"{name} is empty; give a table with rows.")
        files, nesting, sizes = zip(*kept, strict=True)
        empty = [
            path
            for path, folders, size in found
            if not size and not is_hidden(path) and _ending(path) == _ending(files[0])
            and not any(own[0] == "_" for own in folders)
        ]  # fmt: skip
        is_plain = any("=" not in folder for folders in nesting for folder in folders)
        return cls(list(files), empty, list(sizes), _partitions(files, nesting), is_plain)

    def only(self, is_chosen: Any) -> "Listing":
        """Some of the files. If none is chosen, the first still gives the columns."""
        if is_chosen.all():
            return self
        places = np.flatnonzero(is_chosen) if is_chosen.any() else [0]
        files = [self.files[place] for place in places]
        return replace(
            self,
            files=files,
            sizes=[self.sizes[place] for place in places],
            partitions={name: values.take(places) for name, values in self.partitions.items()},
            chosen_folders=list({str(file.parent): file.parent for file in files}.values()),
        )

    @property
    def n_bytes(self) -> int:
        return sum(self.sizes)

    def require_whole(self, format_: str) -> None:
        if self.empty and format_ not in _MAY_BE_EMPTY:
            raise InputError(f"{self.empty[0]} has 0 bytes; fetch it again, or remove it.")

    @property
    def text_partitions(self) -> list[str]:
        return [name for name, values in self.partitions.items() if values.type == pa.string()]


def _walk(path: Path, folders: list[str]) -> Iterator[tuple[Path, list[str], int]]:
    """Each file, with the folders that lead to it and its size."""
    if not path.is_dir():
        yield path, folders[:-1], path.stat().st_size
        return
    children = sorted(path.iterdir(), key=str)
    for child in children:
        require_plain_files(path, child)
    for child in children:
        if not child.name.startswith(".") and child.name not in _NOT_INPUT:
            yield from _walk(child, [*folders, child.name])


def _ending(path: Path) -> str:
    return path.name.rpartition(".")[2].lower() if "." in path.name else ""


def _partitions(files: tuple[Path, ...], nesting: tuple[list[str], ...]) -> dict[str, pa.Array]:
    pairs = [[folder.partition("=") for folder in folders] for folders in nesting]
    if not any(equals for own in pairs for _, equals, _ in own):
        return {}
    keys = [[key if equals else None for key, equals, _ in own] for own in pairs]
    usual = max(keys, key=lambda own: (None not in own, len(own)))
    for path, own in zip(files, keys, strict=True):
        if own != usual or None in own:
            raise InputError(
                f"{path} is not in the same partition folders as the rest of the input; move it "
                "into them, or read it separately."
            )
    return {
        unquote(str(key)): _typed([own[place][2] for own in pairs])
        for place, key in enumerate(usual)
    }


def _typed(texts: list[str]) -> pa.Array:
    """In the first type that gives every value back as it is spelled: 007 stays text."""
    values = pa.array(
        [None if own == NULL_PARTITION else unquote(own) for own in texts], pa.string()
    )
    for stored in _PARTITION_TYPES:
        with suppress(pa.ArrowInvalid):
            if partition_text(typed := values.cast(stored)).equals(values):
                return typed
    return values
