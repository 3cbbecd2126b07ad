"""Write a DataFrame's part files with Spark's own writers."""

from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import AtomicType, BinaryType, DataType, NullType, StringType

from oss_spark.engines.file_format import (
    FORMULA_START,
    SIGNED_NUMBER,
    FileFormat,
    as_spreadsheet_text,
)

_FULL_TIMES = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}


def write_parts(df: DataFrame, names: list[str], folder: str, form: FileFormat) -> None:
    columns = (_storable(df[field.name], field.dataType, form) for field in df.schema)
    header = map(as_spreadsheet_text, names) if form.delimiter else names
    writer = df.select(*columns).toDF(*header).write.format("csv" if form.delimiter else form.name)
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


def _storable(column: Column, stored: DataType, form: FileFormat) -> Column:
    if isinstance(stored, NullType):
        return column.cast("string")
    if not form.delimiter:
        return column
    if isinstance(stored, StringType):
        is_formula = column.rlike(FORMULA_START) & ~column.rlike(SIGNED_NUMBER)
        return F.when(is_formula, F.concat(F.lit("'"), column)).otherwise(column)
    if isinstance(stored, BinaryType):
        return F.hex(column)
    if isinstance(stored, AtomicType):
        return column
    return F.to_json(vector_to_array(column) if isinstance(stored, VectorUDT) else column)
