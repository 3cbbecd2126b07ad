"""Prints docs/options.md from the declared options."""

from oss_spark.cli.arguments import flag, help_of, placeholder, sections_of
from oss_spark.cli.declarations import COMMANDS
from oss_spark.options import shape_of

INTRODUCTION = """# Options

Each flag is also a TOML key and a Python keyword: `--n-rounds 50`, `n_rounds = 50` in the file
that `--config` names, or `n_rounds=50`. A flag overrides the file. In Python the label is `y`, or
Spark's `labelCol`. An option shown with `...` takes several values.
`python scripts/option_docs.py > docs/options.md` writes this page."""


def main() -> None:
    print(INTRODUCTION, end="\n\n")
    print(", ".join(f"[{name}](#{name})" for name in COMMANDS))
    for name, command in COMMANDS.items():
        print(f"\n## {name}\n\n{command.__doc__}\n\n| option | meaning |\n| --- | --- |")
        for heading, options in sections_of(command).items():
            print(f"| **{heading.capitalize()}** | |")
            for declared in options:
                shown = f"{flag(declared)} {placeholder(declared)}{' ...' * shape_of(declared)[1]}".strip().replace(
                    "|", "\\|"
                )
                print(f"| `{shown}` | {help_of(declared)} |")


if __name__ == "__main__":
    main()
