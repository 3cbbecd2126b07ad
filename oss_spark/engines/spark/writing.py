"""Write a DataFrame's part files with Spark's own writers."""

from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import AtomicType, BinaryType, DataType, NullType, StringType

from oss_spark.engines.file_format import (
    FORMULA_START,
    SIGNED_NUMBER,
    FileFormat,
    as_spreadsheet_text,
)

_BEFORE_FORMULA = f"^(?!{SIGNED_NUMBER})(?={FORMULA_START})"
_FULL_TIMES = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}


def write_parts(
    df: DataFrame, sql: dict[str, str], types: dict[str, DataType], folder: str, form: FileFormat
) -> None:
    """``sql`` gives, for each column to write, its expression in ``df``, such as c3 or c3[17]."""
    vectors = [sql[name] for name, stored in types.items() if isinstance(stored, VectorUDT)]
    if vectors and form.delimiter:
        df = df.withColumns({name: vector_to_array(df[name]) for name in vectors})
    # An array of columns is converted as one, since Spark compiles code for every expression.
    arrays = {sql[name].partition("[")[0]: types[name] for name in sql if "[" in sql[name]}
    for array, stored in arrays.items():
        df = df.withColumn(
            array, F.expr(f"transform({array}, x -> {_storable('x', stored, form)})")
        )
    # As SQL, a column costs one call to the JVM; as a Column, dozens.
    columns = (
        sql[name] if "[" in sql[name] else _storable(sql[name], types[name], form) for name in sql
    )
    header = map(as_spreadsheet_text, sql) if form.delimiter else sql
    writer = (
        df.selectExpr(*columns).toDF(*header).write.format("csv" if form.delimiter else form.name)
    )
    if form.packing:
        writer = writer.option("compression", {"gz": "gzip", "bz2": "bzip2"}[form.packing])
    if form.delimiter:
        writer = writer.options(
            sep=form.delimiter,
            escape='"',
            header=form.has_header,
            ignoreLeadingWhiteSpace=False,
            ignoreTrailingWhiteSpace=False,
        )
    writer = writer.options(ignoreNullFields=False, **_FULL_TIMES)
    writer.partitionBy(*form.partition_by).save(folder)


def _storable(name: str, stored: DataType, form: FileFormat) -> str:
    """SQL for the column as the format can hold it. ``name``, such as c0, needs no quotes."""
    if isinstance(stored, NullType):
        return f"cast({name} as string)"
    if form.delimiter and isinstance(stored, StringType):
        return f"regexp_replace({name}, r'{_BEFORE_FORMULA}', chr(39))"
    if form.delimiter and isinstance(stored, BinaryType):
        return f"hex({name})"
    return f"to_json({name})" if form.delimiter and not isinstance(stored, AtomicType) else name
