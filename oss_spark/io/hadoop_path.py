"""A path on one of Hadoop's file systems, with the part of pathlib's interface that we use.

Bytes cross from the JVM to Python slowly, so whatever is done to whole files is done in the JVM.
"""

import io
from contextlib import closing
from types import SimpleNamespace
from typing import Any

from oss_spark.engines.spark import session

_BUFFER_BYTES = 2**20
_NOT_FOUND = "java.io.FileNotFoundException"


def _apache(name: str) -> Any:
    """A class, by one call to the JVM rather than one for each part of its name."""
    return getattr(session.spark()._jvm, f"org.apache.{name}")


class HadoopPath:
    def __init__(self, system: Any, path: Any, listed: Any = None) -> None:
        """``listed`` is the status that a listing gave, which saves asking the server again."""
        self._system, self._path, self._listed = system, path, listed
        self._text = str(path.toString())

    @classmethod
    def parse(cls, text: str) -> "HadoopPath":
        spark: Any = session.spark()
        path = _apache("hadoop.fs.Path")(text)
        if not path.toUri().getPath():  # Hadoop would take s3a://bucket for a home folder in it
            path = _apache("hadoop.fs.Path")(f"{text}/")
        system = path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
        return cls(system, system.makeQualified(path))

    def __str__(self) -> str:
        return self._text

    def __truediv__(self, name: str) -> "HadoopPath":
        # Hadoop's own ways to join fail on a root, or on a name with a colon.
        joined = f"{self._text.rstrip('/')}/{name}"
        return HadoopPath(self._system, _apache("hadoop.fs.Path")(joined))

    @property
    def uri(self) -> Any:
        return self._path.toUri()

    @property
    def name(self) -> str:
        return self._text.rpartition("/")[2]

    @property
    def parent(self) -> "HadoopPath":
        return HadoopPath(self._system, self._path.getParent()) if self.name else self

    @property
    def parents(self) -> list["HadoopPath"]:
        return [self.parent, *self.parent.parents] if self.name else []

    def exists(self) -> bool:
        return bool(self._system.exists(self._path))

    def is_dir(self) -> bool:
        return bool((self._listed or self.exists()) and self._status().isDirectory())

    def stat(self) -> SimpleNamespace:
        return SimpleNamespace(st_size=self._status().getLen())

    def iterdir(self) -> list["HadoopPath"]:
        if not self.is_dir():
            raise FileNotFoundError(f"{self} is not a folder")
        from py4j.protocol import Py4JJavaError  # a command on local files does not load Py4J

        try:
            return self._paths(self._system.listStatus(self._path))
        except Py4JJavaError as error:
            # Some object stores go on listing a removed folder for a while.
            if self._listed and error.java_exception.getClass().getName() == _NOT_FOUND:
                return []
            raise

    def matches(self) -> list["HadoopPath"]:
        return self._paths(self._system.globStatus(self._path) or [])

    def mkdir(self, parents: bool = True, exist_ok: bool = True) -> None:
        if not self.is_dir():
            self._system.mkdirs(self._path)

    def rename(self, target: "HadoopPath") -> None:
        # Hadoop would move a folder into an existing one, and reports failure only by its result.
        if target.exists() or not self._system.rename(self._path, target._path):
            raise OSError(f"Could not rename {self} to {target}")

    def remove(self) -> None:
        self._system.delete(self._path, True)

    def open(self, mode: str) -> Any:
        if mode == "wb":
            return io.BufferedWriter(_Stream(self._system.create(self._path)), _BUFFER_BYTES)
        stream = _Stream(self._system.open(self._path), self.stat().st_size)
        return io.BufferedReader(stream, _BUFFER_BYTES)

    def read_bytes(self) -> bytes:
        with self.open("rb") as file:
            return bytes(file.read())

    def copy_to(self, file: Any) -> None:
        """``file`` is another such path's, open for writing."""
        file.flush()
        with closing(self._system.open(self._path)) as stream:
            _apache("hadoop.io.IOUtils").copyBytes(stream, file.raw.stream, _BUFFER_BYTES)

    def sha256(self) -> str:
        with closing(self._system.open(self._path)) as stream:
            return str(_apache("commons.codec.digest.DigestUtils").sha256Hex(stream))

    def _status(self) -> Any:
        return self._listed or self._system.getFileStatus(self._path)

    def _paths(self, statuses: Any) -> list["HadoopPath"]:
        return [HadoopPath(self._system, status.getPath(), status) for status in statuses]


class _Stream(io.RawIOBase):
    """For reading if it is given a size, and otherwise for writing."""

    def __init__(self, stream: Any, size: int | None = None) -> None:
        self.stream, self._size = stream, size

    def seekable(self) -> bool:
        return self._size is not None

    def tell(self) -> int:
        return int(self.stream.getPos())

    def seek(self, offset: int, whence: int = 0) -> int:
        self.stream.seek(offset + (0, self.tell(), self._size or 0)[whence])
        return self.tell()

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def readall(self) -> bytes:
        """The base class would make a call for every 8 KB."""
        return b"".join(iter(lambda: self._read(16 * _BUFFER_BYTES), b""))

    def _read(self, most: int) -> bytes:
        n_bytes = min(most, (self._size or 0) - self.tell())
        return bytes(_apache("commons.io.IOUtils").toByteArray(self.stream, n_bytes))

    def write(self, data: Any) -> int:
        self.stream.write(bytes(data))
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self.stream.close()
