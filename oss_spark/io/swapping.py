"""How a finished output takes its place, and how a swap that was cut short is settled.

Usually the old output is renamed aside, and the new one renamed in. But an object store renames a
folder by copying it file after file, and a mounted volume cannot be renamed at all. There the
folder is refilled: the new files move in beside the old, which go once all have come. Meanwhile it
holds the file `INCOMPLETE`. Our readers refuse such a folder, and others fail on that file.
"""

import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

from oss_spark.errors import InputError
from oss_spark.io.paths import is_unmovable, remove, renames_folders, write_bytes

INCOMPLETE = "INCOMPLETE.oss_spark"
RECEIPT = "_oss_spark"  # in a folder, or hidden beside a file: fingerprints of what we wrote
# What writers and systems put in a folder, which is no part of its content.
_MARKER = re.compile(
    r"_SUCCESS|_oss_spark|\..+\.crc|_(started|committed)_\d+|\.DS_Store|lost\+found|\..*\.staged-.+"
)
_COPIES_AT_ONCE = 16


def is_refilled(staged: Path, target: Path) -> bool:
    return staged.is_dir() and (is_unmovable(target) or not renames_folders(target))


def swap(staged: Path, target: Path) -> None:
    previous, refills = set_aside(target), is_refilled(staged, target)
    remove(previous)
    try:
        if target.exists() and not (refills and target.is_dir()):
            target.rename(previous)
        _refill(staged, target) if refills else staged.rename(target)
    finally:
        recover(target)
    remove(previous)


def set_aside(target: Path) -> Path:
    return target.parent / f".{target.name}.previous"


def recover(target: Path) -> None:
    """After a kill, leave one whole output: the old one, unless all of the new one has come."""
    if target.is_dir() and (target / INCOMPLETE).exists():
        _settle(target, **json.loads((target / INCOMPLETE).read_bytes()))
    if not target.exists() and set_aside(target).exists():
        set_aside(target).rename(target)


def require_complete(folder: Path) -> None:
    if (folder / INCOMPLETE).exists():
        raise InputError(
            f"{folder} is being written, or its job was cut short; wait, or run that job again."
        )


def avoid_names(staged: Path, target: Path) -> None:
    """Old and new files will lie side by side, so none may share its name."""
    taken = dict(contents(target)) if target.is_dir() else {}
    suffix = f"-{uuid4().hex[:8]}."
    for name, file in list(contents(staged)):
        if name in taken:
            file.rename(file.parent / file.name.replace(".", suffix, 1))


def entries(folder: Path) -> list[Path]:
    """All that a folder holds, hidden or not, but for markers."""
    return sorted((own for own in folder.iterdir() if not _MARKER.fullmatch(own.name)), key=str)


def contents(folder: Path, prefix: str = "") -> Iterator[tuple[str, Path]]:
    """Every file, with its name inside ``folder``."""
    for child in entries(folder):
        if child.is_dir():
            yield from contents(child, f"{prefix}{child.name}/")
        else:
            yield prefix + child.name, child


def _refill(staged: Path, target: Path) -> None:
    def move(name: str) -> None:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        new[name].rename(target / name)

    new, old = dict(contents(staged)), dict(contents(target)) if target.is_dir() else {}
    target.mkdir(parents=True, exist_ok=True)
    write_bytes(target / INCOMPLETE, json.dumps({"new": list(new), "old": list(old)}).encode())
    remove(target / "_SUCCESS")
    write_bytes(target / RECEIPT, (staged / RECEIPT).read_bytes())
    pool = ThreadPoolExecutor(_COPIES_AT_ONCE)
    try:
        list(pool.map(move, new))
    finally:
        pool.shutdown(cancel_futures=True)
    if not _settle(target, list(new), list(old)):
        raise InputError(f"Another job is writing {target} too; run one at a time.")


def _settle(target: Path, new: list[str], old: list[str]) -> bool:
    """Returns whether the new output stands."""
    has_come = dict(contents(target)).keys() >= set(new)
    for name in old if has_come else new:
        remove(target / name)
    if has_come or old:
        write_bytes(target / "_SUCCESS", b"")
    elif len(list(contents(target))) == 1 and not is_unmovable(
        target
    ):  # all but the marker is gone
        remove(target)
    remove(target / INCOMPLETE)
    return has_come
