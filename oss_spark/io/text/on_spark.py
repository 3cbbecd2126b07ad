"""Read delimited text or JSON Lines on Spark: first the census, then the types that it chose."""

import codecs
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import BooleanType, StringType, StructField, StructType

from oss_spark.engines.dataset import Batches
from oss_spark.engines.spark import session
from oss_spark.engines.spark.dataset import SparkDataset
from oss_spark.errors import InputError
from oss_spark.io.options import ReadOptions
from oss_spark.io.paths import for_spark, locate
from oss_spark.io.text.census import FILE, MALFORMED, Census, data_rows, take_census
from oss_spark.io.text.conversion import Conversion, EarlyReading, Needs
from oss_spark.io.text.layout import LAYOUT_OPTIONS, Layout, find_line
from oss_spark.io.text.splitting import LINE, split_lines

Sort = Callable[[SparkDataset], SparkDataset]  # puts rows that come straight from files in order


@dataclass(frozen=True)
class DelimitedFiles:
    paths: list[Path]
    layout: Layout
    given: dict[str, str]  # Spark's read options
    text_partitions: list[str]
    is_irregular: bool = False  # a first try has shown that not every line is one row

    @property
    def is_split_by_arrow(self) -> bool:
        return not self.is_irregular and _has_plain_lines(self.layout, self.given)

    def as_text(self, sort: Sort = lambda rows: rows) -> SparkDataset:
        return (
            _split_by_arrow(self, sort) if self.is_split_by_arrow else sort(_split_by_spark(self))
        )


def read_delimited(
    files: DelimitedFiles, options: ReadOptions, needs: Needs, in_order: Sort, stack: ExitStack
) -> SparkDataset:
    """A table that will be read several times stays cached until ``stack`` closes."""
    # An output needs the files' own text and order, and --where may leave only a few rows to cache.
    reads_early = not (needs.is_read_once or needs.keeps or needs.ordered_bytes or options.where)
    early_cache = stack.enter_context(ExitStack())
    layout, rows = files.layout, files.as_text()
    layout.columns_among(rows.names, (), needs.names)  # a wrong name must not cost a pass
    if reads_early:
        read = partial(_read_early, layout, EarlyReading.of(layout.names, needs, options))
        rows = early_cache.enter_context(rows.convert(read, rows.types).cached())
    count = partial(take_census, layout.names, needs.label, layout, needs.missing_words(options))
    census = rows.fold(count, Census.merge)
    if another_way := _another_way_to_split(files, census):
        early_cache.close()
        return read_delimited(another_way, options, needs, in_order, stack)

    conversion = Conversion.choose(
        census, needs, options, lambda file, *found: layout.find_value(_path(file), *found)
    )
    if not reads_early or conversion.needs_lost_text(needs):
        early_cache.close()
        rows = files.as_text(in_order)
    names = layout.columns_among(rows.names, conversion.empty, needs.names)
    rows = _converted(rows, conversion.sources(names, needs), layout, conversion)
    return stack.enter_context(rows.cached()) if reads_early and conversion.is_slow else rows


def _another_way_to_split(files: DelimitedFiles, census: Census) -> DelimitedFiles | None:
    """None if the files were split soundly. It raises a fault that no other way would mend."""
    layout = files.layout
    if census.malformed and files.is_split_by_arrow:  # it marks a whole batch, which may span files
        return replace(files, is_irregular=True)
    for file in sorted(census.malformed | census.doubtful):
        layout.audit(_path(file))
    if census.malformed and not layout.has_line_breaks:  # the audit passed, so quotes hold them
        return replace(files, layout=replace(layout, has_line_breaks=True))
    if census.malformed:
        raise layout.unsplittable(_path(min(census.malformed)))
    if layout.header and (others := census.files - census.headed):
        raise layout.other_header(_path(min(others)))
    return None


def read_json(
    rows: SparkDataset, options: ReadOptions, needs: Needs, in_order: Sort
) -> SparkDataset:
    """JSON has no dates, and Spark turns a column of numbers into text for one stray word."""
    with_file = rows.with_expressions({FILE: F.input_file_name()})
    if MALFORMED in rows.names:  # Spark refuses to read this column alone, hence the cache
        with with_file.cached() as fixed:
            faults = fixed.select([MALFORMED, FILE], ["text", "file"]).named().dropna()
            text, file = faults.head(1)[0]
        raise InputError(
            f"The record at {find_line(_path(file), text)} is not valid JSON; mend it."
        )
    texts = [name for name in rows.names if rows.types[name] == StringType() and needs.uses(name)]
    if not texts:
        return in_order(rows)
    conversion = Conversion.learn(
        with_file, texts, options, needs, lambda file, *parts: find_line(_path(file), *parts)
    )
    sources = conversion.sources(rows.names, replace(needs, keeps=needs.keeps and "all"))
    return _converted(in_order(rows), sources, None, conversion)


def _read_early(layout: Layout, reading: EarlyReading, batches: Batches) -> Batches:
    """The header rows stay text, in a batch of their own, since the census checks them."""
    for whole in batches:
        batch, is_header = data_rows(whole, layout)
        yield from filter(len, [whole.filter(is_header), reading.apply(batch)])


def _has_plain_lines(layout: Layout, given: dict[str, str]) -> bool:
    """Whether each line is one row in UTF-8, and no read option asks for Spark's own parser."""
    if layout.has_line_breaks or layout.is_padded or layout.titles:
        return False
    if layout.escape != layout.quote or not layout.is_ascii:
        return False
    other_options = given.keys() - LAYOUT_OPTIONS - {"basePath", "recursiveFileLookup"}
    return codecs.lookup(layout.encoding).name == "utf-8" and not other_options


def _split_by_arrow(files: DelimitedFiles, sort: Sort) -> SparkDataset:
    """The same columns as `_split_by_spark` gives. Spark only cuts the files into lines."""
    layout, given = files.layout, files.given
    schema = StructType(
        [StructField(name, StringType()) for name in ["_line", *files.text_partitions]]
    )
    listing = {key: value for key, value in given.items() if key not in LAYOUT_OPTIONS}
    reader = session.spark().read.options(**listing).schema(schema)
    df = reader.text([for_spark(path, reading=True) for path in files.paths])
    lines = SparkDataset(df, [LINE, *df.columns[1:]]).with_expressions({FILE: F.input_file_name()})
    types = dict.fromkeys(layout.names, StringType()) | lines.select(lines.names[1:]).types
    return sort(lines).convert(partial(split_lines, layout), types | {MALFORMED: BooleanType()})


def _split_by_spark(files: DelimitedFiles) -> SparkDataset:
    """Every record, then its partition columns, whether it is malformed, and its file."""
    layout, given = files.layout, files.given
    own = [f"_text{place}" for place in range(len(layout.names))]
    settings = {key: value for key, value in given.items() if key != "delimiter"} | {
        "sep": layout.delimiter,
        "quote": layout.quote,
        "escape": layout.escape,
        "encoding": layout.encoding,
        "header": "false",
        "mode": "PERMISSIVE",
        "columnNameOfCorruptRecord": "_malformed",
        "ignoreLeadingWhiteSpace": str(layout.is_padded),
        "ignoreTrailingWhiteSpace": str(layout.is_padded),
        "maxColumns": str(2 * len(own) + 1000),
        # Spark cannot share such a file among tasks, so this is used only where it must be.
        "multiLine": str(layout.has_line_breaks or bool(re.search("16|32", layout.encoding))),
    }
    schema = StructType(
        [StructField(name, StringType()) for name in [*own, "_malformed", *files.text_partitions]]
    )
    df = (
        session.spark()
        .read.options(**settings)
        .csv([for_spark(p, reading=True) for p in files.paths], schema)
    )
    rows = SparkDataset(df)
    partitions = rows.names[len(own) + 1 :]
    added = {MALFORMED: rows["_malformed"].isNotNull(), FILE: F.input_file_name()}
    return rows.with_expressions(added).select(
        [*own, *partitions, *added], [*layout.names, *partitions, *added]
    )


def _converted(
    rows: SparkDataset, sources: dict[str, str], layout: Layout | None, conversion: Conversion
) -> SparkDataset:
    types = {
        name: from_arrow_type(stored) if (stored := conversion.type_of(name)) else rows.types[own]
        for name, own in sources.items()
    }

    def read(batches: Batches) -> Batches:
        return (conversion.apply(sources, data_rows(batch, layout)[0]) for batch in batches)

    return rows.convert(read, types)


def _path(uri: str) -> Path:
    return locate(unquote(uri))
