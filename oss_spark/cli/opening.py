"""Open the model that a command was given."""

from oss_spark.cli.declarations import UsingModel
from oss_spark.core.scoring.model import Model
from oss_spark.core.scoring.model_file import model_id
from oss_spark.io.registry import open_model


def model_for_run(options: UsingModel) -> tuple[Model, str]:
    """The model with this run's goal, and its id as it is saved, which that goal does not change."""
    saved = open_model(options.model)
    return saved.with_goal(options.goal) if options.goal else saved, model_id(saved)
