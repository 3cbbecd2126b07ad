"""Outputs appear whole or not at all, and replace nothing but one earlier output of ours.

An output is made under a hidden name beside its place, and renamed into it. The old one steps
aside just before, and is put back if the new one never arrives.
"""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import file_digest, sha256
from pathlib import Path
from uuid import uuid4

from oss_spark.engines.spark import session
from oss_spark.errors import InputError
from oss_spark.io.paths import contains, is_local, remove

_RECEIPT = "_oss_spark"  # in a folder, or hidden beside a file: fingerprints of what we wrote
_MARKER = re.compile(
    r"_SUCCESS|_oss_spark|\..+\.crc|_(started|committed)_\d+|\.DS_Store"
)  # writers' own
_ABANDONED_AFTER = 7 * 24 * 3600  # seconds; younger work may belong to a job that still runs


def require_apart(target: Path, inputs: Iterable[Path], role: str = "the input") -> None:
    for source in inputs:
        if contains(target, source) or contains(source, target):
            raise InputError(f"{target} overlaps {role} {source}; choose a path apart from it.")


def require_writable(target: Path, overwrite: bool, is_model: bool = False) -> None:
    recover(target)
    if not target.exists() or (target.is_dir() and not list(target.iterdir())):
        return
    if not overwrite:
        raise InputError(f"{target} already exists; choose another path, or pass --overwrite.")
    if _is_model(target) and not is_model:
        raise InputError(
            f"{target} is a model, which only a model may replace; choose another path."
        )
    if not (_is_model(target) or (_receipts(target) and _fingerprint(target) in _receipts(target))):
        raise InputError(
            f"{target} holds something other than one earlier output of oss_spark, so --overwrite "
            "will not replace it; choose another path, or remove it yourself."
        )


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """A hidden path beside ``target``, cleared away after the block."""
    target.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{target.name}.staged-"
    for other in target.parent.iterdir():
        if other.name.startswith(prefix) and other.stat().st_mtime < time.time() - _ABANDONED_AFTER:
            remove(other)
    folder = target.parent / (prefix + uuid4().hex[:12])
    try:
        folder.mkdir()  # so that a place we cannot write to is found before any work
        yield folder / "output"
    except BaseException:
        session.cancel_jobs()
        raise
    finally:
        remove(folder)


@contextmanager
def publishing(
    target: Path, overwrite: bool, inputs: Iterable[Path] = (), is_model: bool = False
) -> Iterator[Path]:
    """Yields where to write. If the block succeeds, that becomes ``target``."""
    require_apart(target, inputs)
    require_writable(target, overwrite, is_model)
    with staging(target) as staged:
        yield staged
        require_writable(target, overwrite, is_model)  # a long job may have been overtaken
        put_in_place(staged, target)


def put_in_place(staged: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if not staged.is_dir():  # until the swap is done, the old file must still count as ours
        _sign(_receipt(target), [_fingerprint(staged), *_receipts(target)[:3]])
        remove(target.parent / f".{target.name}.crc")  # Hadoop's checksum of the old file
    elif not _is_model(staged):
        _sign(_receipt(staged), [_fingerprint(staged)])
    previous = set_aside(target)
    remove(previous)
    try:
        if target.exists():
            target.rename(previous)
        staged.rename(target)
    finally:
        recover(target)
    remove(previous)


def set_aside(target: Path) -> Path:
    return target.parent / f".{target.name}.previous"


def recover(target: Path) -> None:
    """A replacement takes two renames. If it was killed between them, put the old output back."""
    if not target.exists() and set_aside(target).exists():
        set_aside(target).rename(target)


def _is_model(path: Path) -> bool:
    """Even a damaged one, and whichever interface saved it."""
    if not path.is_dir():
        return False
    names = [name.split("/") for name, _ in _contents(path)]
    folders = {child.name for child in path.iterdir() if not _MARKER.fullmatch(child.name)}
    return folders == {"metadata", "trees"} and all(
        len(name) == 2 and name[1].startswith("part-") for name in names
    )


def _contents(folder: Path, prefix: str = "") -> Iterator[tuple[str, Path]]:
    """Every file but a writer's markers, hidden or not, with its name inside ``folder``."""
    for child in sorted(folder.iterdir(), key=str):
        if child.is_dir():
            yield from _contents(child, f"{prefix}{child.name}/")
        elif not _MARKER.fullmatch(child.name):
            yield prefix + child.name, child


def _fingerprint(path: Path) -> str:
    """Of every byte. Of a remote folder, which is too slow to read back, of names and sizes."""
    if not path.is_dir():
        with path.open("rb") as file:
            return file_digest(file, "sha256").hexdigest()
    about = [
        (name, _fingerprint(file) if is_local(path) else file.stat().st_size)
        for name, file in _contents(path)
    ]
    return sha256(repr(about).encode()).hexdigest()


def _receipt(path: Path) -> Path:
    return path / _RECEIPT if path.is_dir() else path.parent / f".{path.name}.{_RECEIPT[1:]}"


def _receipts(path: Path) -> list[str]:
    return _receipt(path).read_bytes().decode().split() if _receipt(path).exists() else []


def _sign(receipt: Path, fingerprints: list[str]) -> None:
    with receipt.open("wb") as file:
        file.write("\n".join(fingerprints).encode())
