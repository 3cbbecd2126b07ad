"""Outputs appear whole or not at all, and replace nothing but one earlier output of ours.

An output is made under a hidden name beside its place, and renamed into it. The old one steps
aside just before, and is put back if the new one never arrives.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from oss_spark.engines.spark import session
from oss_spark.errors import InputError
from oss_spark.io.paths import contains, data_files, is_hidden, remove

_RECEIPT = "_oss_spark"  # in a folder, or hidden beside a file: fingerprints of what we wrote
_ABANDONED_AFTER = 7 * 24 * 3600  # seconds; younger work may belong to a job that still runs


def require_apart(target: Path, inputs: Iterable[Path], role: str = "the input") -> None:
    for source in inputs:
        if contains(target, source) or contains(source, target):
            raise InputError(f"{target} overlaps {role} {source}; choose a path apart from it.")


def require_writable(target: Path, overwrite: bool) -> None:
    recover(target)
    if not target.exists() or (target.is_dir() and not list(target.iterdir())):
        return
    if not overwrite:
        raise InputError(f"{target} already exists; choose another path, or pass --overwrite.")
    if not (_is_model(target) or _fingerprint(target) in _receipts(target)):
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
    folder.mkdir()  # so that a place we cannot write to is found before any work
    try:
        yield folder / "output"
    except BaseException:
        session.cancel_jobs()
        raise
    finally:
        remove(folder)


@contextmanager
def publishing(target: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yields where to write. If the block succeeds, that becomes ``target``."""
    require_apart(target, inputs)
    require_writable(target, overwrite)
    with staging(target) as staged:
        yield staged
        require_writable(target, overwrite)  # a long job may have been overtaken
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
    parts = [child for child in path.iterdir() if not is_hidden(child)]
    return {part.name for part in parts} == {"metadata", "trees"} and all(
        file.name.startswith("part-") for file in data_files(path)
    )


def _fingerprint(path: Path) -> str:
    if path.is_dir():
        content = repr([(f.name, f.stat().st_size) for f in data_files(path)]).encode()
    else:
        with path.open("rb") as file:
            content = file.read(2**16) + b"%d" % path.stat().st_size
    return sha256(content).hexdigest()


def _receipt(path: Path) -> Path:
    return path / _RECEIPT if path.is_dir() else path.parent / f".{path.name}.{_RECEIPT[1:]}"


def _receipts(path: Path) -> list[str]:
    return _receipt(path).read_bytes().decode().split() if _receipt(path).exists() else []


def _sign(receipt: Path, fingerprints: list[str]) -> None:
    with receipt.open("wb") as file:
        file.write("\n".join(fingerprints).encode())
