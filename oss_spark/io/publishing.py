"""Outputs appear whole or not at all, and replace nothing but one earlier output of ours.

An output is made under a hidden name beside its place, and then swapped in.
"""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from oss_spark.engines.spark import session
from oss_spark.errors import InputError
from oss_spark.io.paths import checksum, contains, is_local, is_unmovable, remove, write_bytes
from oss_spark.io.swapping import (
    RECEIPT,
    avoid_names,
    contents,
    entries,
    is_refilled,
    recover,
    swap,
)

_ABANDONED_AFTER = 7 * 24 * 3600  # seconds; younger work may belong to a job that still runs


def require_apart(target: Path, inputs: Iterable[Path], role: str = "the input") -> None:
    for source in inputs:
        if contains(target, source) or contains(source, target):
            raise InputError(f"{target} overlaps {role} {source}; choose a path apart from it.")


def require_writable(target: Path, overwrite: bool, is_model: bool = False) -> None:
    recover(target)
    if not target.exists() or (target.is_dir() and not entries(target)):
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
    """A hidden path on the file system of ``target``, cleared away after the block.

    Its name holds the time, since an object store keeps none for a folder.
    """
    home, prefix = target if is_unmovable(target) else target.parent, f".{target.name}.staged-"
    home.mkdir(parents=True, exist_ok=True)
    for other in home.iterdir():
        made = re.fullmatch(rf"{re.escape(prefix)}(\d+)-\w+", other.name)
        if made and int(made[1]) < time.time() - _ABANDONED_AFTER:
            remove(other)
    folder = home / f"{prefix}{time.time():.0f}-{uuid4().hex[:12]}"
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
    # Until the swap is done, the old output must still count as ours.
    if not staged.is_dir():
        _sign(_receipt(target), [_fingerprint(staged), *_receipts(target)[:3]])
        remove(target.parent / f".{target.name}.crc")  # Hadoop's checksum of the old file
    elif is_refilled(staged, target):
        avoid_names(staged, target)
        _sign(_receipt(staged), [_fingerprint(staged), *_receipts(target)[:3]])
    elif not _is_model(staged):
        _sign(_receipt(staged), [_fingerprint(staged)])
    swap(staged, target)


def _is_model(path: Path) -> bool:
    """Even a damaged one, and whichever interface saved it."""
    if not path.is_dir() or {child.name for child in entries(path)} != {"metadata", "trees"}:
        return False
    names = [name.split("/") for name, _ in contents(path)]
    return all(len(name) == 2 and name[1].startswith("part-") for name in names)


def _fingerprint(path: Path) -> str:
    """Of every byte. Of a remote folder, which is too slow to read back, of names and sizes."""
    if not path.is_dir():
        return checksum(path)
    about = [
        (name, checksum(file) if is_local(path) else file.stat().st_size)
        for name, file in contents(path)
    ]
    return sha256(repr(about).encode()).hexdigest()


def _receipt(path: Path) -> Path:
    return path / RECEIPT if path.is_dir() else path.parent / f".{path.name}.{RECEIPT[1:]}"


def _receipts(path: Path) -> list[str]:
    return _receipt(path).read_bytes().decode().split() if _receipt(path).exists() else []


def _sign(receipt: Path, fingerprints: list[str]) -> None:
    write_bytes(receipt, "\n".join(fingerprints).encode())
