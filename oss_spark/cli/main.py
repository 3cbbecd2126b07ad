"""The entry point. Exit status: 0 done, 2 the user can fix it, 1 anything else."""

import json
import logging
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from oss_spark.cli.arguments import parse
from oss_spark.cli.faults import explained
from oss_spark.cli.secrets import Secrets, without_secrets
from oss_spark.errors import InputError


def main(arguments: Sequence[str]) -> int:
    secrets = Secrets(arguments)
    try:
        command, options = parse(arguments)
        secrets = Secrets(_words(options))  # those of the TOML file too
        # Imported late, so that help and mistakes are answered at once.
        from oss_spark.cli import progress, session, summary

        with session.available(options), progress.shown(options), explained():
            result = import_module(f"oss_spark.cli.commands.{command}").run(options)
    except InputError as error:
        print(secrets.hide(f"Error: {error}"), file=sys.stderr)
        return 2
    except Exception:
        print(secrets.hide(traceback.format_exc()), end="", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. Earlier outputs are as they were.", file=sys.stderr)
        return 1
    for key in ("input", "model", "output", "report"):
        if result.get(key):
            result[key] = without_secrets(result[key])
    if options.json:
        print(json.dumps(result))
    else:
        summary.show(result)
    return 0


def _words(options: object) -> list[str]:
    lists = (value if isinstance(value, list) else [value] for value in vars(options).values())
    return [word for words in lists for word in words if isinstance(word, str)]


def run(*leading: str) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.getLogger().addHandler(logging.NullHandler())  # Py4J logs every broken connection there
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(main([*leading, *sys.argv[1:]]))
