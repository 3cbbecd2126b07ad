from datetime import datetime

import numpy as np
import pytest

from oss_spark import InputError
from oss_spark.io.registry import Registry
from oss_spark.sklearn import AdaBoostBalanceClassifier
from samples import payments


def test_promotion_backfill_and_rollback(cli, table, saved):
    payments(3000, seed=1).to_parquet("later.parquet")
    AdaBoostBalanceClassifier(features=["risk"]).fit(table, table["fraud"]).save("fair")
    AdaBoostBalanceClassifier(features=["age"]).fit(table, table["fraud"]).save("bad")

    def promote(model, day):
        arguments = (
            "--model",
            model,
            "--registry",
            "models",
            "--as-of",
            np.datetime64("2024-05-01") + day,
            "--floor",
            0.2,
        )
        return cli("promote", "later.parquet", *arguments)["verdict"]

    def current():
        return cli("inspect", "--model", "models")["id"]

    fair, good = (cli("inspect", "--model", model)["id"] for model in ("fair", saved))
    assert "under the floor" in promote("bad", 0)
    assert "no current model" in cli.refusal("inspect", "--model", "models")
    assert (promote("fair", 2), promote("fair", 2)) == ("promoted", "already current")
    assert "no earlier model" in cli.refusal("rollback", "--registry", "models")
    assert "a newer model is current" in promote(saved, 1)
    assert (promote(saved, 3), current()) == ("promoted", good)
    assert "under the current model's" in promote("fair", 4)
    assert cli("rollback", "--registry", "models")["current"] == current() == fair
    assert ("rolled back" in promote(saved, 3), current()) == (True, fair)


def test_a_model_is_promoted_after_the_feed_drops_a_column(engines, table, saved):
    cli, narrower = engines["threads"], table.drop(columns="channel")
    AdaBoostBalanceClassifier().fit(narrower, table["fraud"]).save("next")
    for rows, model, day in [(table, saved, "2024-05-01"), (narrower, "next", "2024-05-02")]:
        rows.to_parquet("rows.parquet")
        result = cli("promote", "rows.parquet", "--model", model, "--registry", "r", "--as-of", day)
        assert result["verdict"] == "promoted"
    assert "no column 'channel'" in result["notes"][0]


def test_a_withdrawn_model_is_never_current_again(tmp_path):
    registry = Registry(tmp_path)
    (tmp_path / "current").mkdir()
    for day, id_ in enumerate(["aa", "bb", "aa"], 1):
        registry.promote(id_, datetime(2024, 1, day))
    registry.roll_back()
    with pytest.raises(InputError, match="no earlier model"):
        registry.roll_back()
    assert registry.current_id() == "bb"
