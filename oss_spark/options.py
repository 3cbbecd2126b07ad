"""Every option, declared once. Flags, TOML keys, Python keywords and the docs derive from here."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from operator import ge, gt, le
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

from oss_spark.errors import InputError, listing, suggest

T = TypeVar("T")
Label = bool | int | float | str


def option(default: T, doc: str, **rules: Any) -> T:
    """``rules`` may hold ``at_least``, ``above`` and ``at_most``, and ``metavar`` for the help.

    With ``may_be_number``, an option of text also takes a whole number, as a config file may give it.
    """
    return field(default=default, metadata={"doc": doc, **rules})


def knob(default: T, doc: str, **rules: Any) -> T:
    """An option of the method, which few users need. The help lists these last."""
    return option(default, doc, is_knob=True, **rules)


# eq and repr are left to scikit-learn, whose estimators inherit from these classes.
@dataclass(kw_only=True, eq=False, repr=False)
class TableOptions:
    """How to read a labelled table, and how to find a row's neighbours in it."""

    features: list[str] | None = option(
        None, "Columns to learn from. Default: all but the label.", metavar="COL"
    )
    exclude: list[str] | None = option(None, "Columns not to learn from.", metavar="COL")
    positive: list[Label] | None = option(
        None,
        "Label values that form the class of interest. Default: the rarer of two.",
        metavar="VALUE",
    )
    condense: Literal["batch", "sequential"] = knob(
        "batch",
        "The condensed nearest neighbour rule: Kubát and Matwin's, or Hart's, which removes far more.",
    )
    scale: bool = knob(
        True,
        "Standardise numbers before measuring distances; --no-scale does not. "
        "In train, only SMOTE measures them so.",
    )
    seed: int = option(0, "Fixes every random choice.", at_least=0, at_most=2**63 - 1)


@dataclass(kw_only=True, eq=False, repr=False)
class TrainOptions(TableOptions):
    """None leaves the choice to the preset or, without one, to the data."""

    preset: Literal["paper"] | None = knob(
        None, "Gu and Song's settings, with nothing held out. Options given beside it win."
    )
    n_partitions: int | None = knob(
        None, "M, the number of tasks. Default: from the table's size.", at_least=1, at_most=10_000
    )
    n_rounds: int | None = knob(
        None,
        "Trees in each partition. Default: until held-out rows stop improving.",
        at_least=1,
        at_most=10_000,
    )
    max_depth: int | None = knob(
        None, "Depth of each tree. Default: from the table's shape.", at_least=1, at_most=8
    )
    learning_rate: float | None = knob(
        None,
        "Shrinks each tree's leaf values. Default: it starts low, and rises with the rounds.",
        above=0,
        at_most=2,
    )
    algorithm: Literal["logistic", "gentle", "discrete"] | None = knob(
        None,
        "The loss. Default: logistic, as in LightGBM. gentle and discrete are the classic kinds of AdaBoost.",
    )
    oversampling: Literal["random", "smote", "none"] = knob(
        "random", "How each task balances the classes."
    )
    selection: Literal["auto", "oss", "tomek", "cnn", "none"] | None = knob(
        None,
        "How each task cleans its majority: by condensed nearest neighbour (cnn), Tomek links, or both, "
        "which is one-sided selection (oss). Default: oss, as is auto.",
    )
    block_rows: int | None = knob(
        None,
        "Search for neighbours in blocks of about this many rows; 0 searches all. Default: from "
        "the class ratio.",
        at_least=0,
    )
    goal: str | None = option(
        None,
        "What the threshold aims for: f1 (default), f2 or another beta, g-mean, precision=0.9, "
        "recall=0.8, top=0.01, cost=1:20 (a false alarm against a miss), cost=5:COLUMN (a review "
        "costs 5, and a miss that column's value), threshold=0.5 or sign.",
    )
    increasing: list[str] | None = option(
        None,
        "Columns of numbers in which a higher value never lowers the probability, all else equal.",
        metavar="COL",
    )
    decreasing: list[str] | None = option(
        None,
        "Columns of numbers in which a higher value never raises the probability, all else equal.",
        metavar="COL",
    )
    weight_col: str | None = option(None, "Column of row weights.", metavar="COL")
    time_col: str | None = option(
        None,
        "The time of each row's event: the latest rows validate. Default: found among the dates "
        "and timestamps.",
        metavar="COL",
    )
    label_delay: str | None = option(
        None,
        "How long until a label is known, such as 7d, 12h, 30m or 0s. Training stops that long "
        "before the validation rows start.",
        metavar="TIME",
    )
    entity: list[str] | None = option(
        None,
        "Learn from the earlier rows of each card, device or patient in these columns, in place "
        "of their ids. card+address combines two. With label_delay, their labels count too.",
        metavar="COL",
    )
    random_folds: bool = option(False, "Validate on random folds, even if the table has a time.")
    group_col: str | None = option(
        None, "Keep rows that share this column's value in one fold.", metavar="COL"
    )
    validation_col: str | None = option(
        None, "Boolean column that marks rows to validate on, and never train on.", metavar="COL"
    )

    @property
    def entity_columns(self) -> list[str]:
        """Every name that ``entity`` may mean: each entry whole, and its parts."""
        parts = (name.strip() for entity in self.entity or [] for name in entity.split("+"))
        return [*(self.entity or []), *parts]

    def require_one_way_to_validate(self) -> None:
        forward = "time_col" if self.time_col else "label_delay" if self.label_delay else None
        given_rows = "validation_col" if self.validation_col else None
        folds = "random_folds" if self.random_folds else None
        if len(ways := [way for way in (forward, given_rows, folds) if way]) > 1:
            raise InputError(
                f"{ways[0]} and {ways[1]} each decide which rows validate; give only one of them."
            )


@dataclass(kw_only=True, eq=False, repr=False)
class SamplerOptions(TableOptions):
    block_rows: int = knob(
        0, "Search for neighbours in blocks of about this many rows; 0 is exact.", at_least=0
    )
    ratio: float | None = option(
        None,
        "Minority over majority, afterwards. Default: 1, or whatever a selection leaves.",
        above=0,
        at_most=1000,
    )


@dataclass(kw_only=True, eq=False, repr=False)
class ResampleOptions(SamplerOptions):
    annotate: bool = option(False, "Keep every row, and add the columns kind and doubt.")


def parse_duration(text: str) -> float:
    """In seconds."""
    if not (found := re.fullmatch(r"\s*(\d+\.?\d*)\s*([smhd])\s*", text.lower())):
        raise InputError(f"label_delay is {text!r}, but must look like 7d, 12h, 30m or 0s.")
    return float(found[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86_400}[found[2]]


def shape_of(declared: Field[Any]) -> tuple[Any, bool, tuple[str, ...]]:
    """An option's element type, whether it is a list, and its choices if it has any."""
    kind: Any = declared.type
    if get_origin(kind) in (Union, UnionType):
        kind = next(member for member in get_args(kind) if member is not NoneType)
    if get_origin(kind) is Literal:
        return str, False, get_args(kind)
    if get_origin(kind) is list:
        return get_args(kind)[0], True, ()
    return kind, False, ()


def checked(kind: type[T], values: Mapping[str, Any]) -> T:
    """``values`` as options of this kind, or one error that lists every fault."""
    declared = {f.name: f for f in fields(kind)}  # type: ignore[arg-type]
    faults = unknown_options(values, declared)
    plain = {name: to_plain(value) for name, value in values.items() if name in declared}
    for name, value in plain.items():
        if shape_of(declared[name])[1] and isinstance(value, Label):
            plain[name] = value = [value]
        if declared[name].metadata.get("may_be_number") and isinstance(value, int):
            plain[name] = value = str(value)
        if wanted := _unmet(declared[name], value):
            faults.append(f"{name} is {value!r}, but must be {wanted}.")
    if faults:
        raise InputError(" ".join(faults))
    return kind(**plain)


def unknown_options(names: Iterable[str], known: Iterable[str]) -> list[str]:
    known = list(known)
    return [f"There is no option {n!r}; {suggest(n, known)}" for n in names if n not in known]


def subset(kind: type[T], source: object) -> T:
    """The options of this kind that ``source`` has as attributes, checked."""
    return checked(kind, {f.name: getattr(source, f.name) for f in fields(kind)})  # type: ignore[arg-type]


def to_plain(value: Any) -> Any:
    """Python's own types in place of NumPy's, which search grids produce and JSON rejects."""
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _unmet(declared: Field[Any], value: Any) -> str | None:
    kind, is_list, choices = shape_of(declared)
    if value is None and declared.default is None:
        return None
    if choices:
        return None if value in choices else f"one of {listing(choices)}"
    if is_list:
        fits = isinstance(value, list) and all(isinstance(item, kind) for item in value)
        return None if fits else "a list of names" if kind is str else "a list of label values"
    accepted, wanted = {
        bool: (bool, "true or false"),
        int: (Integral, "a whole number"),
        float: (Real, "a number"),
        str: (str, "text"),
    }[kind]
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        return wanted
    rules = declared.metadata
    for rule, holds in [("at_least", ge), ("above", gt), ("at_most", le)]:
        if rule in rules and not holds(cast(Any, value), rules[rule]):
            return f"{rule.replace('_', ' ')} {rules[rule]:,}"
    return None
