"""The entry point. Exit status: 0 done, 2 the user can fix it, 1 anything else."""

import json
import logging
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from oss_spark.cli.arguments import parse
from oss_spark.cli.faults import explained
from oss_spark.errors import InputError


def main(arguments: Sequence[str]) -> int:
    try:
        command, options = parse(arguments)
        # Imported late, so that help and mistakes are answered at once.
        from oss_spark.cli import progress, session, summary

        with session.available(options), progress.shown(options), explained():
            result = import_module(f"oss_spark.cli.commands.{command}").run(options)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped. Earlier outputs are as they were.", file=sys.stderr)
        return 1
    if options.json:
        print(json.dumps(result))
    else:
        summary.show(result)
    return 0


def run(*leading: str) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.getLogger().addHandler(logging.NullHandler())  # Py4J logs every broken connection there
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(main([*leading, *sys.argv[1:]]))
