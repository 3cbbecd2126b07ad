"""From a command line and a TOML file to checked options. Flags override the file."""

import tomllib
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, _ArgumentGroup
from collections.abc import Sequence
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, NoReturn

from oss_spark import __version__
from oss_spark.cli.declarations import COMMANDS, Common
from oss_spark.errors import InputError, first_line, suggest
from oss_spark.io.options import ReadOptions
from oss_spark.options import checked, shape_of, unknown_options

_NO_LIMIT = 2**62  # nobody needs to be told of a higher one


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}; see `{self.prog} --help`.")


def parse(arguments: Sequence[str]) -> tuple[str, Common]:
    namespace, unknown = _parser().parse_known_args(arguments)
    values = vars(namespace)
    command = values.pop("command")
    declared = fields(COMMANDS[command])
    if unknown:
        word = unknown[0].partition("=")[0]
        if not word.startswith("-"):
            raise InputError(
                f"Unexpected argument {word!r}; give one input, and put a glob in quotes."
            )
        raise InputError(f"There is no option {word}; {suggest(word, map(flag, declared))}")
    if path := values.pop("config", None):
        names = {f.name for f in declared}
        values = {key: value for key, value in _read_config(path).items() if key in names} | values
    if command == "train" and values.get("dry_run"):
        values.setdefault("model", "unused")
    if absent := [
        flag(f) for f in declared if f.metadata.get("required") and not values.get(f.name)
    ]:
        raise InputError(
            f"{command} needs {' and '.join(absent)}; see `oss-spark {command} --help`."
        )
    return command, checked(COMMANDS[command], values)


def flag(declared: Field[Any]) -> str:
    return "INPUT" if declared.name == "input" else "--" + declared.name.replace("_", "-")


def placeholder(declared: Field[Any]) -> str:
    """What follows the flag."""
    kind, _, choices = shape_of(declared)
    if kind is bool or declared.name == "input":
        return ""
    return "|".join(choices) or declared.metadata.get("metavar", "TEXT" if kind is str else "N")


def help_of(declared: Field[Any]) -> str:
    rules = declared.metadata
    limits = [
        f"{rule.replace('_', ' ')} {rules[rule]:,}"
        for rule in ("above", "at_least", "at_most")
        if rules.get(rule, _NO_LIMIT) < _NO_LIMIT
    ]
    parts = [rules["doc"], f"{' and '.join(limits).capitalize()}." if limits else ""]
    return " ".join(filter(None, [*parts, declared.default and f"Default: {declared.default}."]))


def sections_of(command: type[Common]) -> dict[str, list[Field[Any]]]:
    """A command's options under their headings, with those that most users need first."""

    def heading(declared: Field[Any]) -> str:
        if declared.metadata.get("required"):
            return "required"
        if declared.metadata.get("is_knob"):
            return "the method (the defaults need no tuning)"
        if declared in fields(ReadOptions):
            return "reading the input"
        return "running" if declared in fields(Common) else "what to do"

    order = ["required", "what to do", "reading the input", "running"]
    sections: dict[str, list[Field[Any]]] = {name: [] for name in order}
    for declared in sorted(fields(command), key=lambda own: own.name != "input"):
        sections.setdefault(heading(declared), []).append(declared)
    return {name: own for name, own in sections.items() if own}


def _parser() -> ArgumentParser:
    parser = _Parser(prog="oss-spark", description="Find rare events in large tables.")
    parser.add_argument("--version", action="version", version=f"oss-spark {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, kind in COMMANDS.items():
        sections = sections_of(kind)
        usage = " ".join(f"{flag(f)} {placeholder(f)}".strip() for f in sections["required"])
        command = commands.add_parser(
            name, help=kind.__doc__, description=kind.__doc__, usage=f"%(prog)s {usage} [options]",
            allow_abbrev=False, argument_default=SUPPRESS,
        )  # fmt: skip
        command.add_argument("--config", metavar="FILE", help="A TOML file of options.")
        for heading, options in sections.items():
            group = command.add_argument_group(heading)
            for option in options:
                _add_flag(group, option)
    return parser


def _add_flag(parser: _ArgumentGroup, declared: Field[Any]) -> None:
    (kind, is_list, _), doc = shape_of(declared), help_of(declared)
    if declared.name == "input":
        parser.add_argument("input", nargs="?", metavar="INPUT", help=doc)
    elif kind is bool:
        parser.add_argument(
            flag(declared),
            action=BooleanOptionalAction if declared.default else "store_true",
            help=doc,
        )
    else:
        many: dict[str, Any] = {"nargs": "+", "action": "extend"} if is_list else {}
        parser.add_argument(
            flag(declared),
            type=kind if kind in (int, float) else str,
            metavar=placeholder(declared),
            help=doc,
            **many,
        )


def _read_config(path: str) -> dict[str, Any]:
    """One file may serve several commands, so a key is unknown only if no command has it."""
    try:
        table = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except FileNotFoundError:
        raise InputError(
            f"There is no file {path}; fix --config. In cluster mode, ship the file with "
            "spark-submit's --files, and give only its name."
        ) from None
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {path} as TOML ({first_line(error)}); fix --config."
        ) from None
    values = {key.replace("-", "_"): value for key, value in table.items()}
    known = {f.name: None for kind in COMMANDS.values() for f in fields(kind)}
    if faults := unknown_options(values, known):
        raise InputError(f"In {path}: {' '.join(faults)}")
    return values
