from dataclasses import replace
from typing import Any

from oss_spark.cli.declarations import Resample
from oss_spark.cli.inputs import needs_for_learning
from oss_spark.io.reading import Source
from oss_spark.io.text.conversion import ORIGINAL, as_given
from oss_spark.io.writing import Destination
from oss_spark.options import ResampleOptions, subset
from oss_spark.workflows.resampling import resampled


def run(options: Resample) -> dict[str, Any]:
    source, destination = Source.find(options), Destination.of(options)
    settings = subset(ResampleOptions, options)
    with (
        destination.publishing(source.paths) as write,
        source.read(replace(needs_for_learning(options), keeps=destination.keeps)) as rows,
    ):
        originals = {
            name: name.removeprefix(ORIGINAL) for name in rows.names if name.startswith(ORIGINAL)
        }
        with resampled(rows, options.label, options.method, settings, originals) as (
            result,
            account,
        ):
            write(as_given(result))
    return account | {"output": options.output}
