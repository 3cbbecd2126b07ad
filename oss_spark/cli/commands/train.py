import logging
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

from oss_spark import __version__
from oss_spark.cli.declarations import Train
from oss_spark.cli.inputs import log_around, needs_for_learning, require_rare
from oss_spark.core.features.input_schema import needed_columns
from oss_spark.core.scoring.model_file import model_id
from oss_spark.core.training.driver import require_sense
from oss_spark.engines.dataset import Dataset
from oss_spark.errors import InputError, require_columns
from oss_spark.io.models import write_folder
from oss_spark.io.paths import locate
from oss_spark.io.publishing import publishing, require_apart
from oss_spark.io.reading import Source
from oss_spark.io.secrets import without_people, without_secrets
from oss_spark.io.text.conversion import Needs
from oss_spark.options import TrainOptions, subset
from oss_spark.report.page import write_page
from oss_spark.workflows.training import outline, train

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
                publishing(locate(options.model), options.overwrite, inputs, is_model=True)
            )
        needs = needs_for_learning(options)
        rows = stack.enter_context(sources[0].read(needs))
        if options.validation:
            rows, settings.validation_col = (
                _with_validation(rows, sources[1], options, needs, stack),
                _VALIDATION,
            )
        around = log_around(sources[0], rows, None, needs.learned, stack)
        if options.dry_run:
            return outline(rows, options.label, settings, around)
        approve = partial(require_rare, named=options.positive)
        model = train(rows, options.label, settings, approve, around)
        versions = {"oss_spark": __version__}
        versions |= {name: version(name) for name in ("numpy", "numba", "pyarrow")}
        origin = {
            "input": without_secrets(options.input),
            "where": options.where and without_people(options.where),
            "versions": versions,
        }
        model = replace(model, training=model.training | origin, text_reading=needs.learned)
        log.info("Saving the model")
        write_folder(model, folder)
        if options.report:
            write_page(page, model, model=without_secrets(options.model))
    return model.summary | {"id": model_id(model), "model": options.model, "report": options.report}


def _with_validation(
    rows: Dataset, source: Source, options: Train, needs: Needs, stack: ExitStack
) -> Dataset:
    if options.entity:
        raise InputError("--entity needs one log, whose latest rows validate; drop --validation.")
    if options.validation_col or options.time_col or options.label_delay or options.random_folds:
        raise InputError(
            "--validation decides which rows validate; drop --time-col, --label-delay, "
            "--random-folds and --validation-col."
        )
    require_columns([options.label], rows.names, "the label")
    features, roles = needed_columns(rows.names, options, options.label)
    names = [*features, *roles.values(), options.label]
    texts = {name: "text" for name in features if _is_text(rows, name)}
    unfiltered = replace(source, options=replace(options, where=None))
    extra = stack.enter_context(
        unfiltered.read(replace(needs, kinds=texts, remembered=needs.learned, learned={}))
    )
    require_columns(names, extra.names, "the validation table needs it")
    for name in names:
        if _is_text(rows, name) != _is_text(extra, name):
            raise InputError(
                f"Column {name!r} has another type in the validation table; convert it."
            )
    kept = list(dict.fromkeys([*names, *(options.exclude or [])]))
    marked = extra.select(names).with_constant(_VALIDATION, True)
    return rows.select(kept).with_constant(_VALIDATION, False).union(marked)


def _is_text(rows: Dataset, name: str) -> bool:
    return bool(rows.schema.field(name).type == "string")
