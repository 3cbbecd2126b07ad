import logging
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

from pyspark.sql import functions as F

from oss_spark import __version__
from oss_spark.cli import session
from oss_spark.cli.declarations import Train
from oss_spark.cli.labelled import needs_for_learning, require_rare
from oss_spark.cli.paths import locate
from oss_spark.cli.publishing import publishing, require_apart
from oss_spark.cli.reading import Source
from oss_spark.cli.secrets import without_people, without_secrets
from oss_spark.core.features.input_schema import needed_columns
from oss_spark.core.scoring.model_file import model_id, write_folder
from oss_spark.core.training.driver import require_sense
from oss_spark.errors import InputError, require_columns
from oss_spark.ml.frames import Frame
from oss_spark.ml.training import prepare, train
from oss_spark.options import TrainOptions, subset
from oss_spark.report import write_page

log = logging.getLogger(__name__)

_VALIDATION = "\x1fvalidation"


def run(options: Train) -> dict[str, Any]:
    require_sense(options)
    sources = [
        Source.find(options, name) for name in filter(None, [options.input, options.validation])
    ]
    inputs, settings = (
        [path for source in sources for path in source.paths],
        subset(TrainOptions, options),
    )
    with ExitStack() as stack:
        if not options.dry_run:
            if options.report:
                require_apart(locate(options.report), [locate(options.model)], "the model")
                page = stack.enter_context(
                    publishing(locate(options.report), options.overwrite, inputs)
                )
            folder = stack.enter_context(
                publishing(locate(options.model), options.overwrite, inputs)
            )
        frame = stack.enter_context(sources[0].read(needs_for_learning(options)))
        if options.validation:
            frame, settings.validation_col = (
                _with_validation(frame, sources[1], options, stack),
                _VALIDATION,
            )
        if options.dry_run:
            return prepare(frame, options.label, settings)[1].outline()
        model = train(frame, options.label, settings, partial(require_rare, named=options.positive))
        versions = {"oss_spark": __version__, "spark": session.spark().version}
        versions |= {name: version(name) for name in ("numpy", "numba", "pyarrow")}
        origin = {
            "input": without_secrets(options.input),
            "where": options.where and without_people(options.where),
            "versions": versions,
        }
        model = replace(model, training=model.training | origin)
        log.info("Saving the model")
        write_folder(model, folder)
        if options.report:
            write_page(page, model, model.held_out, is_held_out=True)
    return model.summary | {"id": model_id(model), "model": options.model, "report": options.report}


def _with_validation(frame: Frame, source: Source, options: Train, stack: ExitStack) -> Frame:
    if options.validation_col or options.time_col or options.label_delay or options.random_folds:
        raise InputError(
            "--validation decides which rows validate; drop --time-col, --label-delay, "
            "--random-folds and --validation-col."
        )
    require_columns([options.label], frame.names, "the label")
    features, roles = needed_columns(frame.names, options, options.label)
    names = [*features, *roles.values(), options.label]
    texts = {name: "text" for name in features if frame.types[name].typeName() == "string"}
    unfiltered = replace(source, options=replace(options, where=None))
    extra = stack.enter_context(unfiltered.read(replace(needs_for_learning(options), kinds=texts)))
    require_columns(names, extra.names, "the validation table needs it")
    for name in names:
        if (frame.types[name].typeName() == "string") != (extra.types[name].typeName() == "string"):
            raise InputError(
                f"Column {name!r} has another type in the validation table; convert it."
            )
    kept = list(dict.fromkeys([*names, *(options.exclude or [])]))
    absent = {name: F.lit(None) for name in kept if name not in names}
    marked = extra.select(names, absent | {_VALIDATION: F.lit(True)})
    return frame.select(kept, {_VALIDATION: F.lit(False)}).union(marked)
