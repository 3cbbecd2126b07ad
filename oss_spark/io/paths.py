"""Paths on any file system that Spark can reach, with the part of pathlib's interface that we use.

Hadoop's own are in `hadoop_path`. A local path is a plain ``Path``, and needs no JVM.
"""

import glob
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from hashlib import file_digest
from pathlib import Path
from typing import cast

from oss_spark.engines.spark import session
from oss_spark.io.hadoop_path import HadoopPath

_SCHEME = re.compile(r"[a-zA-Z][\w+.-]+:/")
_RENAMES_FOLDERS = ("hdfs", "viewfs", "webhdfs", "swebhdfs")  # in one atomic step
_GLOB = re.compile(r"[*?\[\]{}\\]")


def locate(text: str) -> Path:
    """As in Spark, a path with no scheme is on the cluster's default file system."""
    if _SCHEME.match(text) or session.is_submitted() or "HADOOP_CONF_DIR" in os.environ:
        path = HadoopPath.parse(text)
        if path.uri.getScheme() != "file":
            return cast(Path, path)
        text = path.uri.getPath()
    return Path(text).expanduser().resolve()


def is_local(path: Path) -> bool:
    return isinstance(path, Path)


def renames_folders(path: Path) -> bool:
    return not isinstance(path, HadoopPath) or path.uri.getScheme() in _RENAMES_FOLDERS


def is_unmovable(path: Path) -> bool:
    """Whether it is a folder that cannot be renamed, such as a bucket or a mounted volume."""
    if not is_local(path):
        return not path.name
    return path.is_dir() and (_is_mount(path) or not os.access(path.parent, os.W_OK))


def _is_mount(path: Path) -> bool:
    """`ismount` misses a folder that is mounted from its parent's own disk, which Linux lists."""
    mounts = Path("/proc/self/mountinfo")
    lines = mounts.read_bytes().splitlines() if mounts.exists() else []
    spelled = os.fsencode(path).replace(b" ", rb"\040")
    return os.path.ismount(path) or any(line.split()[4] == spelled for line in lines)


def expand(text: str) -> list[Path]:
    """The path itself if it exists, or else all that match it as a glob."""
    path = locate(text)
    if path.exists():
        return [path]
    if isinstance(path, HadoopPath):
        return cast(list[Path], path.matches())
    pattern = glob.escape(os.getcwd()), os.path.expanduser(text)
    found = glob.glob(str(path) if _SCHEME.match(text) else os.path.join(*pattern))
    return sorted(Path(match).resolve() for match in found)


def for_spark(path: Path, *, reading: bool = False) -> str:
    """Spark's readers take every path for a glob."""
    text = str(path) if isinstance(path, HadoopPath) else f"file:{path}"
    return _GLOB.sub(r"\\\g<0>", text) if reading else text


def data_files(path: Path) -> Iterator[Path]:
    """The files that Spark reads under ``path``: those not empty and not hidden."""
    if not path.is_dir():
        if path.stat().st_size:
            yield path
        return
    for child in sorted(path.iterdir(), key=str):
        if not is_hidden(child):
            yield from data_files(child)


def leaf_folders(root: Path, depth: int) -> list[tuple[Path, list[str]]]:
    """The partition folders that lie so deep under ``root``, each with the names that lead to it."""
    found: list[tuple[Path, list[str]]] = [(root, [])]
    for _ in range(depth):
        found = [
            (child, [*names, child.name])
            for folder, names in found
            for child in folder.iterdir()
            if "=" in child.name and child.is_dir()
        ]
    return found


def is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name)


def contains(outer: Path, inner: Path) -> bool:
    return f"{inner}/".startswith(f"{str(outer).rstrip('/')}/")


def remove(path: Path) -> None:
    if isinstance(path, HadoopPath):
        path.remove()
    elif path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)


def join_files(path: Path, head: bytes, parts: Iterable[Path]) -> None:
    with path.open("wb") as joined:
        joined.write(head)
        for part in parts:
            if isinstance(part, HadoopPath):
                part.copy_to(joined)
            else:
                with part.open("rb") as file:
                    shutil.copyfileobj(file, joined, 2**22)


def checksum(path: Path) -> str:
    """SHA-256, of every byte of a file."""
    if isinstance(path, HadoopPath):
        return path.sha256()
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
