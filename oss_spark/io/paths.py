"""Paths on any file system that Spark can reach, with the part of pathlib's interface that we use.

This is the only module that calls Hadoop. A local path is a plain ``Path``, and needs no JVM.
"""

import glob
import io
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from oss_spark.engines.spark import session

_SCHEME = re.compile(r"[a-zA-Z][\w+.-]+:/")
_GLOB = re.compile(r"[*?\[\]{}\\]")


def locate(text: str) -> Path:
    """As in Spark, a path with no scheme is on the cluster's default file system."""
    if _SCHEME.match(text) or session.is_submitted() or "HADOOP_CONF_DIR" in os.environ:
        path = _HadoopPath.parse(text)
        if path.uri.getScheme() != "file":
            return cast(Path, path)
        text = path.uri.getPath()
    return Path(text).expanduser().resolve()


def is_local(path: Path) -> bool:
    return isinstance(path, Path)


def expand(text: str) -> list[Path]:
    """The path itself if it exists, or else all that match it as a glob."""
    path = locate(text)
    if path.exists():
        return [path]
    if isinstance(path, _HadoopPath):
        return cast(list[Path], path.matches())
    pattern = glob.escape(os.getcwd()), os.path.expanduser(text)
    found = glob.glob(str(path) if _SCHEME.match(text) else os.path.join(*pattern))
    return sorted(Path(match).resolve() for match in found)


def for_spark(path: Path, *, reading: bool = False) -> str:
    """Spark's readers take every path for a glob."""
    text = str(path) if isinstance(path, _HadoopPath) else f"file:{path}"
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


def is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name)


def contains(outer: Path, inner: Path) -> bool:
    return f"{inner}/".startswith(f"{str(outer).rstrip('/')}/")


def remove(path: Path) -> None:
    if isinstance(path, _HadoopPath):
        path.remove()
    elif path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


class _HadoopPath:
    def __init__(self, system: Any, path: Any) -> None:
        self._system, self._path = system, path

    @classmethod
    def parse(cls, text: str) -> "_HadoopPath":
        spark: Any = session.spark()
        path = spark._jvm.org.apache.hadoop.fs.Path(text)
        system = path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
        return cls(system, system.makeQualified(path))

    def __str__(self) -> str:
        return str(self._path.toString())

    def __truediv__(self, name: str) -> "_HadoopPath":
        return _HadoopPath(self._system, self._path.suffix(f"/{name}"))

    @property
    def uri(self) -> Any:
        return self._path.toUri()

    @property
    def name(self) -> str:
        return str(self._path.getName())

    @property
    def parent(self) -> "_HadoopPath":
        return _HadoopPath(self._system, self._path.getParent())

    def exists(self) -> bool:
        return bool(self._system.exists(self._path))

    def is_dir(self) -> bool:
        return self.exists() and bool(self._system.getFileStatus(self._path).isDirectory())

    def stat(self) -> SimpleNamespace:
        status = self._system.getFileStatus(self._path)
        return SimpleNamespace(
            st_size=status.getLen(), st_mtime=status.getModificationTime() / 1000
        )

    def iterdir(self) -> list["_HadoopPath"]:
        if not self.is_dir():
            raise FileNotFoundError(f"{self} is not a folder")
        return [_HadoopPath(self._system, s.getPath()) for s in self._system.listStatus(self._path)]

    def matches(self) -> list["_HadoopPath"]:
        return [
            _HadoopPath(self._system, s.getPath())
            for s in self._system.globStatus(self._path) or []
        ]

    def mkdir(self, parents: bool = True, exist_ok: bool = True) -> None:
        if not self.is_dir():
            self._system.mkdirs(self._path)

    def rename(self, target: "_HadoopPath") -> None:
        # Hadoop would move a folder into an existing one, and reports failure only by its result.
        if target.exists() or not self._system.rename(self._path, target._path):
            raise OSError(f"Could not rename {self} to {target}")

    def remove(self) -> None:
        self._system.delete(self._path, True)

    def open(self, mode: str) -> Any:
        if mode == "wb":
            return _Stream(self._system.create(self._path))
        return io.BufferedReader(_Stream(self._system.open(self._path), self.stat().st_size), 2**20)

    def read_bytes(self) -> bytes:
        with self.open("rb") as file:
            return bytes(file.read())


class _Stream(io.RawIOBase):
    def __init__(self, stream: Any, size: int | None = None) -> None:
        self._stream, self._size = stream, size

    def seekable(self) -> bool:
        return self._size is not None

    def tell(self) -> int:
        return int(self._stream.getPos())

    def seek(self, offset: int, whence: int = 0) -> int:
        self._stream.seek(offset + (0, self.tell(), self._size or 0)[whence])
        return self.tell()

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._stream.readNBytes(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def write(self, data: Any) -> int:
        self._stream.write(bytes(data))
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._stream.close()
