import json
import shutil
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oss_spark
from oss_spark import InputError
from oss_spark.core.scoring import model_file
from oss_spark.sklearn import AdaBoostBalanceClassifier

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_a_saved_model_is_the_same_model(fitted, saved, table):
    loaded = oss_spark.load(saved)
    assert (loaded.predict_proba(table) == fitted.predict_proba(table)).all()
    assert loaded.summary == fitted.summary_
    assert model_file.model_id(loaded) == model_file.model_id(fitted.model_)
    with pytest.raises(InputError, match="already exists"):
        fitted.save(saved)


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-2-prose"])
def test_a_released_format_keeps_its_id_and_scores(name, tmp_path):
    rows = pd.read_parquet(FIXTURES / f"{name}-scores.parquet")
    saved = json.loads((FIXTURES / name / "metadata/part-00000.txt").read_text())["oss_spark"]
    oss_spark.save(oss_spark.load(FIXTURES / name), tmp_path / "again")
    model = oss_spark.load(tmp_path / "again")
    assert (model_file.model_id(model), model.format) == (saved["id"], saved["format"])
    assert model.with_goal("recall=0.8").summary["held_out"]["recall"] >= 0.8
    assert model.probability(rows) == pytest.approx(rows["probability"].to_numpy(), abs=1e-12)
    assert (model.predict(rows) == rows["prediction"]).all()


def test_a_newer_format_is_refused(fitted):
    ours, trees = model_file.dump(fitted.model_)
    with pytest.raises(InputError, match="upgrade oss_spark"):
        model_file.restore(json.dumps({"oss_spark": ours | {"format": 3}}), trees, "m")


@pytest.mark.parametrize("part", ["metadata", "trees"])
def test_damaged_files_are_refused_or_harmless(saved, fitted, table, tmp_path, part):
    shutil.copytree(saved, tmp_path / "m")
    (file,) = (tmp_path / "m" / part).iterdir()
    whole, rng, n_refused = file.read_bytes(), np.random.default_rng(0), 0
    for trial in range(60):
        place = rng.integers(len(whole) - 1)
        file.write_bytes(whole[:place] + (rng.bytes(1) + whole[place + 1 :] if trial % 3 else b""))
        try:
            assert (
                oss_spark.load(tmp_path / "m").predict_proba(table[:50])
                == fitted.predict_proba(table[:50])
            ).all()
        except InputError:
            n_refused += 1
    file.unlink()
    with pytest.raises(InputError, match="incomplete or was altered"):
        oss_spark.load(tmp_path / "m")
    assert n_refused > 40


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_forged_checksum_cannot_reach_a_kernel(name):
    """Every field is replaced in turn by every kind of wrong value, and the checksum mended."""
    model, table = (
        oss_spark.load(FIXTURES / name),
        pd.read_parquet(FIXTURES / f"{name}-scores.parquet"),
    )
    ours, trees = model_file.dump(model)
    wrong, n_refused = [None, -1, 10**12, 1.5, float("nan"), "x", [], [[1]], {}, [0.0] * 300], 0
    for *route, last in filter(
        None, places({k: v for k, v in ours["model"].items() if k != "training"})
    ):
        for value in wrong:
            content = parent = deepcopy(ours["model"])
            for key in route:
                parent = parent[key]
            parent[last] = value
            forged = ours | {"model": content, "id": model_file._digest(content, model.trees)}
            try:
                opened = model_file.restore(json.dumps({"oss_spark": forged}), trees, "m")
                assert np.isfinite(opened.probability(table)).all(), (route, last, value)
                assert len(opened.predict(table)) == len(table)
            except InputError:
                n_refused += 1
    assert n_refused > 300


@pytest.mark.parametrize("feature", [-1, 9, 2**30])
def test_a_tree_cannot_name_a_feature_that_is_not_there(feature):
    model = oss_spark.load(FIXTURES / "format-1")
    model.trees.features[0, 0] = feature
    ours, trees = model_file.dump(model)
    with pytest.raises(InputError, match="names no feature"):
        model_file.restore(json.dumps({"oss_spark": ours}), trees, "m")


def test_what_scoring_needs_is_typed_and_still_saved_with_the_training(table, tmp_path):
    AdaBoostBalanceClassifier(weight_col="age", n_rounds=1).fit(table, table["fraud"]).save(
        tmp_path / "m"
    )
    model = oss_spark.load(tmp_path / "m")
    expected = {"label": "fraud", "label_type": "int64", "weight_col": "age"}
    assert {name: getattr(model, name) for name in expected} == expected
    assert expected.items() <= model.summary.items()
    assert expected.items() <= model_file.dump(model)[0]["model"]["training"].items()
    assert {"is_careful", "trend_share", "smoothing"} <= model.summary["settings"].keys()
