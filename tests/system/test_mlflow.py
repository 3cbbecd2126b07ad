"""The examples of docs/mlflow.md, each in a new process of an environment that has MLflow."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gateway import ROOT
from oss_spark.sklearn import AdaBoostBalanceClassifier
from samples import claims

pytestmark = pytest.mark.system
PYTHON = Path(os.environ.get("MLFLOW_VENV", ""), "bin", "python").absolute()
LOG, LOAD, LOG_ON_SPARK, LOAD_ON_SPARK = re.findall(
    r"```python\n(.+?)```", (ROOT / "docs" / "mlflow.md").read_text(), re.S
)


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """The chances and labels of a model that was never saved."""
    monkeypatch.chdir(tmp_path)
    table = claims(1500)
    table["opened"] = table["opened"].dt.date
    table["amount"] = pd.Series(np.arange(1500.0) % 97).mask(table.index % 11 == 0)
    table["channel"] = np.resize(np.array(["web", "café", None], object), 1500)
    table.to_parquet("payments.parquet", coerce_timestamps="us")
    model = AdaBoostBalanceClassifier().fit(table.drop(columns="fraud"), table["fraud"])
    return [model.predict_proba(table)[:, 1].tolist(), model.predict(table).tolist()]


def run(code, result="None", **variables):
    """The value of the expression ``result``, after ``code``."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("MLFLOW", "PYSPARK", "JAVA_HOME"))
    }
    settings = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_TRACKING_URI": "sqlite:///mlflow.db",
        "MLFLOW_DFS_TMP": str(Path("dfs").absolute()),
        "PYSPARK_SUBMIT_ARGS": "--master local[1] --conf spark.ui.enabled=false pyspark-shell",
    }
    ending = f"import json\nprint(json.dumps({result}, default=lambda array: array.tolist()))"
    Path("example.py").write_text(f"{code}\n{ending}")
    printed = subprocess.check_output([PYTHON, "example.py"], env=inherited | settings | variables)
    return json.loads(printed.splitlines()[-1])


def test_the_scikit_learn_flavour(expected):
    # Scoring first fills the model's caches, which must not be saved.
    scoring = "model.predict(payments), model.explain(payments[:1])\nwith mlflow"
    with_chances = """
mlflow.sklearn.log_model(model, name="chances", registered_model_name="chances", pip_requirements=[],
                         serialization_format="cloudpickle", pyfunc_predict_fn="predict_proba")"""
    run(LOG.replace("with mlflow", scoring) + with_chances)
    by_pyfunc = "mlflow.pyfunc.load_model('models:/chances/1').predict(payments)[:, 1]"
    assert run(LOAD, f"[chances, labels, {by_pyfunc}]") == [*expected, expected[0]]


def test_the_spark_flavour_which_is_logged_where_there_is_no_java(
    java, expected, path_without_java
):
    with_chances = """
model = model.copy().setParams(predictionCol="", probabilityCol="prediction")
mlflow.spark.log_model(model, "chances", registered_model_name="chances", pip_requirements=[])"""
    run(LOG_ON_SPARK + with_chances, PATH=path_without_java)
    by_pyfunc = (
        "mlflow.pyfunc.load_model('models:/chances/1').predict(pd.read_parquet('payments.parquet'))"
    )
    found = run(
        LOAD_ON_SPARK,
        f"[[row.probability[1] for row in scored.collect()], labels, [both[1] for both in {by_pyfunc}]]",
        PYSPARK_PYTHON=str(PYTHON),
    )
    assert found == [*expected, expected[0]]
