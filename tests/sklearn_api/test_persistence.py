import copy
import pickle
import pickletools

import joblib
import pytest

from oss_spark import InputError
from oss_spark.core.scoring.model_file import model_id
from oss_spark.sklearn import AdaBoostBalanceClassifier as Classifier
from samples import blobs, card_log, claims


def test_the_state_is_the_parameters_and_the_model_format(fitted, table):
    before = pickle.dumps(copy.deepcopy(fitted))
    fitted.explain(table[:2]), fitted.model_.score_record(table.iloc[0].to_dict())
    state = fitted.__getstate__()
    assert set(state) == {*fitted.get_params(), "model_", "feature_names_in_", "n_features_in_"}
    assert {name: type(part) for name, part in state["model_"].items()} == {
        "metadata": str,
        "trees": bytes,
    }
    assert state["model_"] == pickle.loads(before).__getstate__()["model_"]
    texts = [text for _, text, _ in pickletools.genops(pickle.dumps(fitted)) if type(text) is str]
    modules = {text for text in texts if text.startswith(("oss_spark", "pyarrow", "numba"))}
    assert modules == {"oss_spark.sklearn.classifier"}


@pytest.mark.parametrize("kind", ["array", "text", "history"])
def test_a_loaded_estimator_is_the_same(kind, tmp_path):
    if kind == "array":
        X, y = blobs(300, 3)
        model = Classifier(n_rounds=5).fit(X, y == 1)
    else:
        X = claims(1500) if kind == "text" else card_log(1500)
        model = Classifier(n_rounds=5, entity=["card"] if kind == "history" else None)
        model.fit(X, X["fraud"].map({0: "fine", 1: "fraud"}).rename("fraud"))
    model.set_goal("cost=5:amount" if kind == "history" else "threshold=0.2")
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model")
    assert vars(loaded).keys() == vars(model).keys()
    assert (loaded.get_params(), loaded.summary_) == (model.get_params(), model.summary_)
    assert model_id(loaded.model_) == model_id(model.model_)
    assert (loaded.predict_proba(X) == model.predict_proba(X)).all()
    assert loaded.predict(X).tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("part", ["metadata", "trees"])
def test_a_damaged_state_is_refused(fitted, part):
    state = fitted.__getstate__()
    state["model_"][part] = state["model_"][part][:-9]
    with pytest.raises(InputError, match="incomplete or was altered"):
        Classifier().__setstate__(state)
