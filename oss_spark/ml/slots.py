"""What a vector column's metadata says of its slots: their names, and which are categories."""

from dataclasses import dataclass

from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from oss_spark.engines.spark.dataset import SparkDataset
from oss_spark.engines.spark.plans import is_assembled
from oss_spark.errors import InputError, listing

MAX_SLOTS_AS_COLUMNS = 1000  # a wider vector is usually sparse, and stays one vector of numbers


@dataclass(frozen=True)
class Slots:
    column: str
    names: list[str]
    indexed: set[str]  # by StringIndexer or the like, so their order means nothing

    @classmethod
    def of(cls, dataset: DataFrame, column: str) -> "Slots | None":
        """None unless every slot has a name of its own."""
        metadata = next((field.metadata for field in dataset.schema if field.name == column), {})
        about = metadata.get("ml_attr", {})
        by_type = about.get("attrs", {})
        slots = sorted(
            (slot for own in by_type.values() for slot in own), key=lambda slot: slot["idx"]
        )
        names = [slot["name"] for slot in slots if "name" in slot]
        if len(set(names) - {column}) != about.get("num_attrs"):
            return None
        return cls(
            column, names, {own["name"] for own in by_type.get("nominal", []) if not own.get("ord")}
        )

    @classmethod
    def of_only_feature(cls, dataset: DataFrame, features: list[str] | None) -> "Slots | None":
        return cls.of(dataset, features[0]) if features and len(features) == 1 else None

    @property
    def has_categories(self) -> bool:
        return bool(self.indexed) and len(self.names) <= MAX_SLOTS_AS_COLUMNS

    def without_assembler(self, dataset: DataFrame) -> SparkDataset:
        """With an array of the assembler's inputs for the vector, which Spark makes far faster."""
        rows, is_narrow = SparkDataset(dataset), len(self.names) <= MAX_SLOTS_AS_COLUMNS
        if not (is_narrow and is_assembled(dataset, self.column, self.names)):
            return rows
        numbers = (rows[name].cast("double") for name in self.names)
        return rows.with_expressions({self.column: F.array(*numbers)})

    def as_columns(self, rows: SparkDataset) -> SparkDataset:
        """With a column for each slot, in which an index is text."""
        rows = rows.with_expressions({self.column: vector_to_array(rows[self.column])})
        columns = {name: rows[self.column][place] for place, name in enumerate(self.names)}
        for name in self.indexed:
            columns[name] = F.when(
                ~F.isnan(columns[name]), columns[name].cast("long").cast("string")
            )
        return rows.with_expressions(columns)

    def by_place(self, names: list[str] | None) -> list[str] | None:
        """With each slot's name replaced by the one that it has as part of the vector."""
        places = {name: f"{self.column}[{place}]" for place, name in enumerate(self.names)}
        return names and [places.get(name, name) for name in names]

    def require_order(self, fitted: list[str]) -> None:
        """Slots with quite other names, as after a scaler, are taken by position."""
        if self.names != fitted and set(self.names) & set(fitted):
            raise InputError(
                f"The vector {self.column!r} holds {listing(self.names)}, but the model was fitted "
                f"on {listing(fitted)}; assemble those, in that order."
            )
