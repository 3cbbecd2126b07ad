"""The job on Spark: count, profile, map and reduce. Tasks need nothing from each other."""

import logging
from functools import partial
from operator import itemgetter

from oss_spark.core.features.input_schema import first_pass
from oss_spark.core.scoring.model import Model
from oss_spark.core.training.driver import Training, require_sense
from oss_spark.core.training.shipping import PACKED, route_rows, run_tasks
from oss_spark.errors import InputChanged
from oss_spark.ml.frames import Frame, cached, collect, partition_by_id
from oss_spark.ml.intake import Approve, label_type, survey, take_in, usable
from oss_spark.options import TrainOptions

log = logging.getLogger(__name__)


def prepare(
    frame: Frame, label: str, options: TrainOptions, approve: Approve = None
) -> tuple[Frame, Training]:
    require_sense(options)
    log.info("Counting the classes")
    frame, inputs, classes = take_in(frame, label, options, approve)
    log.info("Profiling the columns")
    inputs, profile = first_pass(inputs, classes, partial(survey, frame, classes), options)
    training = Training.prepare(inputs, classes, profile, options)
    return usable(frame, training.binner.inputs), training


def train(frame: Frame, label: str, options: TrainOptions, approve: Approve = None) -> Model:
    """Most tables read again faster than a cache fills, so only one that changes is cached."""
    try:
        return _train(frame, label, options, approve)
    except InputChanged:
        log.info("The input changes from one read to the next; caching it")
    with cached(frame) as fixed:
        return _train(fixed, label, options, approve)


def _train(frame: Frame, label: str, options: TrainOptions, approve: Approve) -> Model:
    rows, training = prepare(frame, label, options, approve)
    plan = training.config.plan
    log.info("Cleaning, balancing and boosting %d partitions", plan.n_partitions)
    routed = rows.map(partial(route_rows, training.binner, plan), PACKED)
    tasks = Frame(partition_by_id(routed, plan.n_partitions))
    results = sorted(
        collect(tasks.map(partial(run_tasks, training.config), PACKED)), key=itemgetter(0)
    )
    if not results:
        raise InputChanged
    _, members, receipts = zip(*results, strict=True)
    return training.reduce(members, receipts[0], label, label_type(frame, label))
