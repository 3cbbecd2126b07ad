"""Prints docs/options.md from the declared options."""

from dataclasses import Field, fields
from itertools import groupby
from typing import Any

from oss_spark.cli.arguments import flag, help_of, placeholder
from oss_spark.cli.declarations import COMMANDS

INTRODUCTION = """# Options

Each flag is also a TOML key and a Python keyword: `--n-rounds 50`, `n_rounds = 50` in the file
that `--config` names, or `n_rounds=50`. A flag overrides the file.
`python scripts/option_docs.py > docs/options.md` writes this page."""


def main() -> None:
    users: dict[Field[Any], list[str]] = {}
    for command, kind in COMMANDS.items():
        for declared in fields(kind):
            users.setdefault(declared, []).append(command)
    print(INTRODUCTION)
    ordered = sorted(
        users,
        key=lambda declared: (
            -len(users[declared]),
            [list(COMMANDS).index(c) for c in users[declared]],
        ),
    )
    for commands, group in groupby(ordered, users.get):
        print(f"\n## {', '.join(commands)}\n\n| option | meaning |\n| --- | --- |")
        for declared in group:
            shown = f"{flag(declared)} {placeholder(declared)}".strip().replace("|", "\\|")
            print(
                f"| `{shown}` | {'Required. ' * bool(declared.metadata.get('required'))}{help_of(declared)} |"
            )


if __name__ == "__main__":
    main()
