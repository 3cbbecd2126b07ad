"""Read local files as one dataset, and Parquet and ORC among them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from oss_spark.engines.dataset import Batch
from oss_spark.engines.local.dataset import LocalDataset
from oss_spark.engines.local.store import Load
from oss_spark.errors import InputError, first_line
from oss_spark.io.listing import Listing

_BATCH_ROWS, _BATCH_BYTES = 2**15, 2**25
_READ_ONCE_BYTES = 2**27  # a table up to this size is decoded once, and kept


def read_files(
    files: Listing, schema: pa.Schema, read_file: Callable[[Path, list[str]], Iterable[Load]]
) -> LocalDataset:
    """``read_file`` gives at least the wanted columns of ``schema``. The partitions' follow."""

    def with_partitions(number: int, load: Load) -> Batch:
        batch = load()
        batch = batch.drop_columns(
            [name for name in files.partitions if name in batch.schema.names]
        )
        for name, values in files.partitions.items():
            batch = batch.append_column(name, pa.repeat(values[number], len(batch)))
        return batch

    def read(names: list[str]) -> Iterator[Load]:
        own = [name for name in names if name not in files.partitions]
        for number, path in enumerate(files.files):
            for load in read_file(path, own):
                yield partial(with_partitions, number, load) if files.partitions else load

    if repeated := [name for name in schema.names if len(schema.get_all_field_indices(name)) > 1]:
        raise InputError(f"The input has two columns named {repeated[0]!r}; rename one.")
    return LocalDataset(
        {field.name: field.type for field in schema}
        | {name: own.type for name, own in files.partitions.items()},
        read,
    )


def read_parquet(files: Listing) -> LocalDataset:
    def open_file(path: Path) -> pq.ParquetFile:
        return pq.ParquetFile(path, buffer_size=2**20, coerce_int96_timestamp_unit="us")

    schemas, row_bytes, n_bytes = [], {}, 0
    for path in files.files:
        with _readable(path), open_file(path) as file:
            schemas.append(_parquet_schema(file))
            about = file.metadata
            stored = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
            size = max(stored, 8 * about.num_rows * about.num_columns)
            row_bytes[path], n_bytes = 1 + size // max(about.num_rows, 1), n_bytes + size
    schema = _merged(schemas)

    def read_file(path: Path, names: list[str]) -> Iterator[Load]:
        wanted = pa.schema(map(schema.field, names))
        n_rows = min(_BATCH_ROWS, 1 + _BATCH_BYTES // row_bytes[path])
        with _readable(path), open_file(path) as file:
            present = set(file.schema_arrow.names)
            for batch in file.iter_batches(n_rows, columns=[n for n in names if n in present]):
                yield partial(conformed, batch, wanted)

    rows = read_files(files, schema, read_file)
    return rows.stored() if n_bytes <= _READ_ONCE_BYTES else rows


def read_orc(files: Listing) -> LocalDataset:
    from pyarrow.orc import ORCFile

    schemas = []
    for path in files.files:
        with _readable(path):
            schemas.append(ORCFile(path).schema)
    schema = _merged(schemas)

    def read_file(path: Path, names: list[str]) -> Iterator[Load]:
        wanted = pa.schema(map(schema.field, names))
        with _readable(path):
            file = ORCFile(path)
            present = [name for name in names if name in file.schema.names] or file.schema.names[:1]
            for number in range(file.nstripes):
                stripe = file.read_stripe(number, present)
                for start in range(0, len(stripe), _BATCH_ROWS):
                    yield partial(conformed, stripe[start : start + _BATCH_ROWS], wanted)

    return read_files(files, schema, read_file)


def conformed(batch: Batch, schema: pa.Schema) -> Batch:
    """In exactly the columns of ``schema``. One that the batch lacks is null."""
    if batch.schema == schema:
        return batch
    present = set(batch.schema.names)
    columns = [
        batch.column(field.name).cast(field.type)
        if field.name in present
        else pa.nulls(len(batch), field.type)
        for field in schema
    ]
    return pa.record_batch(columns, schema=schema) if columns else batch.select([])


def _parquet_schema(file: pq.ParquetFile) -> pa.Schema:
    """The types that Spark would see, where Arrow has others for the same values."""
    instants = {column.name for column in file.schema if column.physical_type == "INT96"}
    fields = []
    for field in file.schema_arrow:
        stored = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if field.name in instants and pa.types.is_timestamp(stored):
            stored = pa.timestamp("us", "UTC")
        elif stored in (pa.string_view(), pa.large_string()):
            stored = pa.string()
        fields.append(pa.field(field.name, stored))
    return pa.schema(fields)


def _merged(schemas: list[pa.Schema]) -> pa.Schema:
    try:
        return (
            pa.unify_schemas(schemas, promote_options="permissive") if schemas[1:] else schemas[0]
        )
    except pa.ArrowException as error:
        raise InputError(
            f"The input's files cannot be read as one table ({first_line(error)}); give a column "
            "the same type in all of them."
        ) from None


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} cannot be read ({first_line(error)}); repair or remove it, or set --format."
        ) from None
