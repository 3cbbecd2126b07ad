import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from oss_spark import InputError
from oss_spark.onnx import NULL_TEXT, to_onnx
from oss_spark.sklearn import AdaBoostBalanceClassifier
from samples import blobs, claims


def run(model, inputs):
    graph = to_onnx(model)
    onnx.checker.check_model(onnx.load_from_string(graph), full_check=True)
    return onnxruntime.InferenceSession(graph).run(["probability", "prediction"], inputs)


def assert_agrees(model, rows):
    """Also with nulls, unseen levels and values that sit exactly on a split."""
    rng, rows, inputs = np.random.default_rng(0), rows[:3000].copy(), {}
    for column, span in model.encoding.spans:
        values, edges = rows[column.name], model.encoding.edges[span.start]
        if column.kind == "time":
            values += pd.to_timedelta(rng.integers(-40_000, 40_000, len(rows)), "D")
        else:
            odd = (
                "unseen"
                if column.kind == "text"
                else rng.choice([*edges, np.inf, -np.inf], len(rows))
            )
            values = values.astype(object if column.kind == "text" else float).mask(
                rng.random(len(rows)) < 0.3, odd
            )
        rows[column.name] = values = values.mask(rng.random(len(rows)) < 0.05)
        if column.kind == "time":
            values = (values - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        inputs[column.name] = (
            values.fillna(NULL_TEXT) if column.kind == "text" else values
        ).to_numpy()
    chances, predictions = run(model, inputs)
    assert chances == pytest.approx(model.probability(rows), abs=1e-6)
    assert (predictions == model.predict(rows)).all()


def test_every_kind_of_column(fitted, table):
    assert_agrees(fitted.model_, table)


@pytest.mark.parametrize("name", ["large/flights-cancelled", "real/hypothyroid"])
def test_public_tables(data, name):
    rows = pd.read_parquet(data / f"{name}.parquet")
    assert_agrees(AdaBoostBalanceClassifier().fit(rows, rows["label"]).model_, rows)


@pytest.mark.parametrize("labels", [("ok", "fault"), (False, True)])
def test_a_vector_and_other_labels(labels):
    X, y = blobs(500, 4)
    model = AdaBoostBalanceClassifier().fit(X, np.array(labels)[y]).model_
    chances, predictions = run(model, {"features": X})
    assert chances == pytest.approx(model.probability(X), abs=1e-6)
    assert predictions.tolist() == model.predict(X).tolist()


def test_only_hashed_levels_need_more_than_the_standard_operators(fitted, table):
    def domains(model):
        return {opset.domain for opset in onnx.load_from_string(to_onnx(model)).opset_import}

    rows = table.assign(channel=table["channel"].mask(table.index < 12, "télex"))
    mixed = AdaBoostBalanceClassifier().fit(rows, rows["fraud"]).model_
    assert domains(fitted.model_) == {"", "ai.onnx.ml"}
    assert domains(mixed) == {"", "ai.onnx.ml", "com.microsoft"}
    assert_agrees(mixed, rows)


def test_rates_and_distances_are_exported_and_prose_is_refused():
    rows = claims(12_000)
    with pytest.raises(InputError, match="reads 'note' as prose"):
        to_onnx(AdaBoostBalanceClassifier().fit(rows, rows["fraud"]).model_)
    rows["kind"] = (rows.index % 2).astype(str)
    model = AdaBoostBalanceClassifier(exclude=["note"]).fit(rows, rows["fraud"]).model_
    assert {len(derived.parents) for derived in model.encoding.derived[1:]} == {1, 2}
    assert_agrees(model, rows)


def test_the_rates_of_a_vectors_slot_are_exported():
    X = np.random.default_rng(0).integers([2, 3000], size=(20_000, 2)).astype(float)
    model = AdaBoostBalanceClassifier().fit(X, X[:, 1] % 11 == 0).model_
    assert model.encoding.derived[0].parents == (1,)
    assert run(model, {"features": X})[0] == pytest.approx(model.probability(X), abs=1e-6)


def test_a_column_with_more_levels_than_bins():
    rows = pd.DataFrame({"shop": (np.arange(30_000) % 600).astype(str)})
    model = AdaBoostBalanceClassifier().fit(rows, np.arange(30_000) % 10 == 0).model_
    assert model.encoding.columns[0].width == 3
    assert_agrees(model, rows)
