"""A model's folder, on any file system."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from oss_spark.core.scoring.model import Model
from oss_spark.core.scoring.model_file import (
    METADATA,
    OUR_KEY,
    SPARK_CLASS,
    TREES,
    absent,
    damaged,
    dump,
    restore,
)
from oss_spark.io.paths import write_bytes
from oss_spark.io.swapping import require_complete, set_aside


def write_folder(model: Model, folder: Path) -> None:
    ours, table = dump(model)
    (folder / TREES).mkdir(parents=True)
    with (folder / TREES / "part-00000.parquet").open("wb") as file:
        pq.write_table(table, file)
    (folder / METADATA).mkdir()
    line = json.dumps({"class": SPARK_CLASS, OUR_KEY: ours}, separators=(",", ":"))
    write_bytes(folder / METADATA / "part-00000.txt", f"{line}\n".encode())


def read_folder(folder: Path) -> Model:
    def parts(name: str) -> list[bytes]:
        return [p.read_bytes() for p in (folder / name).iterdir() if p.name.startswith("part-")]

    if not folder.exists() and set_aside(folder).exists():  # a replacement is under way, or died
        folder = set_aside(folder)
    require_complete(folder)
    if not (folder / METADATA).is_dir() and not (folder / TREES).is_dir():
        raise absent(folder)
    try:
        metadata = b"".join(parts(METADATA)).decode()
        table = pa.concat_tables(
            pq.ParquetFile(pa.BufferReader(part)).read() for part in parts(TREES)
        )
    except (OSError, ValueError, pa.ArrowException) as error:
        raise damaged(folder, error) from None
    return restore(metadata, table, folder)
