"""Spark Params, generated from the declared options."""

from dataclasses import fields
from typing import Any, ClassVar, Self

from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasFeaturesCol, HasLabelCol

from oss_spark.errors import InputError
from oss_spark.options import TableOptions, checked, to_plain, unknown_options

# Spark's own names for some of our options.
ALIASES = {"weightCol": "weight_col", "validationIndicatorCol": "validation_col"}


def _accessors(name: str) -> dict[str, Any]:
    def get(self: Params) -> Any:
        return self.getOrDefault(name)

    def set_(self: "Keywords", value: Any) -> "Keywords":
        return self.setParams(**{name: value})

    return {"get": get, "set": set_}


class Keywords(Params):
    """Checked keywords, and a getter and a setter in Spark's style for every Param."""

    declared: ClassVar[type[TableOptions]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for declared in fields(cls.declared) if "declared" in vars(cls) else ():
            setattr(
                cls,
                declared.name,
                Param(Params._dummy(), declared.name, declared.metadata["doc"], to_plain),
            )
        for name in [name for name in dir(cls) if isinstance(getattr(cls, name, None), Param)]:
            title = "".join(word[0].upper() + word[1:] for word in name.split("_"))
            for verb, method in _accessors(name).items():
                if not hasattr(cls, verb + title):
                    setattr(cls, verb + title, method)

    def setParams(self, **values: Any) -> Self:
        if faults := unknown_options(values, [param.name for param in self.params]):
            raise InputError(" ".join(faults))
        if isinstance(values.get("featuresCol"), list | tuple):
            values["features"] = values.pop("featuresCol")
        return self._set(**values)


class OptionParams(Keywords, HasFeaturesCol, HasLabelCol):
    """One Param for each field of ``declared``."""

    def __init__(self, **values: Any) -> None:
        super().__init__()
        self._setDefault(**{declared.name: declared.default for declared in fields(self.declared)})
        self.setParams(**values)

    def _options(self, columns: list[str]) -> Any:
        """The checked options. As elsewhere in Spark, a ``featuresCol`` that exists is the input."""
        values = {f.name: self.getOrDefault(f.name) for f in fields(self.declared)}
        for alias, name in ALIASES.items():
            if name in values and self.isSet(alias):
                values[name] = self.getOrDefault(alias)
        vector = self.getFeaturesCol()
        if values["features"] is None and (
            self.isSet("featuresCol") or (vector in columns and not values["exclude"])
        ):
            values["features"] = [vector]
        return checked(self.declared, values)
