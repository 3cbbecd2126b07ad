from typing import Any

from oss_spark.cli.declarations import Resample
from oss_spark.cli.labelled import needs_for_learning
from oss_spark.cli.reading import Source, as_given
from oss_spark.cli.text.source import ORIGINAL
from oss_spark.cli.writing import Destination
from oss_spark.ml.resampling import resampled
from oss_spark.options import ResampleOptions, subset


def run(options: Resample) -> dict[str, Any]:
    source, destination = Source.find(options), Destination.of(options)
    settings = subset(ResampleOptions, options)
    with (
        destination.publishing(source.paths) as write,
        source.read(needs_for_learning(options), destination.keeps) as frame,
    ):
        settings.exclude = [
            *(options.exclude or []),
            *(n for n in frame.names if n.startswith(ORIGINAL)),
        ]
        with resampled(frame, options.label, options.method, settings) as (result, account):
            write(as_given(result))
    return account | {"output": options.output}
