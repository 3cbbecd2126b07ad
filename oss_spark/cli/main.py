"""The entry point. Exit status: 0 done, 2 the user can fix it, 1 anything else."""

import gc
import json
import logging
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import MetaPathFinder
from typing import Any, NoReturn

from oss_spark.cli.arguments import parse
from oss_spark.cli.declarations import Common, Reading
from oss_spark.cli.faults import explained
from oss_spark.engines.spark import session, yarn
from oss_spark.engines.spark.launching import Request
from oss_spark.errors import InputError, NeedsSpark
from oss_spark.io.secrets import Secrets, without_secrets


def main(arguments: Sequence[str]) -> int:
    secrets = Secrets(arguments)
    try:
        command, options = parse(arguments)
        secrets = Secrets(_words(options))  # those of the TOML file too
        result = _run(command, options)
    except InputError as error:
        message = secrets.hide(f"Error: {error}")
        print(message, file=sys.stderr)
        yarn.report(False, message)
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
        text = json.dumps(result)
        print(text)
        yarn.report(True, text)
    else:
        import_module("oss_spark.cli.summary").show(result)
    return 0


def _run(command: str, options: Common, reason: str | None = None) -> dict[str, Any]:
    """A command starts on threads unless Spark is asked for, and again on Spark if it needs that."""
    # Imported late, so that help and mistakes are answered at once.
    from oss_spark.cli import progress

    _keep_pandas_unloaded()

    formats = getattr(options, "format", None), getattr(options, "output_format", None)
    request = Request(
        master=options.master,
        reason=reason,
        input=getattr(options, "input", ""),
        uses_catalog="table" in formats,
        is_verbose=options.verbose,
        is_silent=options.json,
    )
    try:
        with session.available(request), progress.shown(options), explained():
            result = import_module(f"oss_spark.cli.commands.{command}").run(options)
            return result | _engine(result) if isinstance(options, Reading) else result
    except NeedsSpark as need:
        return _run(command, options, str(need))


def _keep_pandas_unloaded() -> None:
    """Arrow would import it, for a third of a second, only to check for pandas objects."""
    sys.meta_path.insert(0, finder := _WithoutPandas())
    try:
        import_module("pyarrow").array([0])  # it looks once, and again only if asked for pandas
    finally:
        sys.meta_path.remove(finder)


class _WithoutPandas(MetaPathFinder):
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _engine(result: dict[str, Any]) -> dict[str, Any]:
    """The summary's entries for the engine that ran. A saved model does not record it."""
    if not (spark := session.running()):
        return {"engine": "threads"}
    versions = (
        {"versions": result["versions"] | {"spark": spark.version}} if "versions" in result else {}
    )
    return {"engine": "spark"} | versions


def _words(options: object) -> list[str]:
    lists = (value if isinstance(value, list) else [value] for value in vars(options).values())
    return [word for words in lists for word in words if isinstance(word, str)]


def run(*leading: str) -> NoReturn:
    warnings.filterwarnings("ignore", ".*pandas", FutureWarning)  # Spark's doubts about pandas 3
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(200_000)  # the usual 700 has the collector walk the libraries as they load
    logging.getLogger().addHandler(logging.NullHandler())  # Py4J logs every broken connection there
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = main([*leading, *sys.argv[1:]])
    sys.stdout.flush()
    os._exit(status)  # all is cleaned up; Python would wait for tasks that Ctrl-C left running
