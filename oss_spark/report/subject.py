"""What a page is about."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oss_spark.core.scoring.metrics import Tally
from oss_spark.core.scoring.model import Model
from oss_spark.errors import InputError
from oss_spark.workflows.comparison import Evaluation

FROM_TRAINING = "From training"


@dataclass(frozen=True, eq=False)
class Subject:
    model: Model
    figures: dict[str, Any]  # as `evaluate` gives them
    tally: Tally
    is_held_out: bool  # or else the rows were evaluated after training
    rival_tally: Tally | None
    # Any that are known of: the model's "id" and its path, "model"; the rows' "input" and "where".
    origin: dict[str, str | None]

    @classmethod
    def of(cls, about: Model | Evaluation, origin: dict[str, str | None]) -> "Subject":
        if isinstance(about, Evaluation):
            if not about.tally.has_both_classes:
                raise InputError("A report needs rows of both classes; give some, or write none.")
            return cls(about.model, about, about.tally, False, about.rival_tally, origin)
        if not (figures := about.summary["held_out"]):
            raise InputError(
                "A report needs held-out rows of both classes, and there are none; write one when "
                "you evaluate the model instead."
            )
        return cls(about, figures, about.held_out, True, None, origin)

    @cached_property
    def summary(self) -> dict[str, Any]:
        return self.model.summary

    @property
    def rival(self) -> dict[str, Any] | None:
        return self.figures.get("score_col")

    @property
    def is_weighted(self) -> bool:
        tally = self.tally
        weights = tally.positives.sum(), tally.negatives.sum()
        return not np.allclose(weights, (tally.positive_rows.sum(), tally.negative_rows.sum()))

    @property
    def source(self) -> str:
        return f"{FROM_TRAINING}: held-out rows" if self.is_held_out else "Evaluated rows"
