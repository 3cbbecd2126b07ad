import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from oss_spark.io.registry import Registry
from standalone import BIN, JOBS, cluster

pytestmark = pytest.mark.system


def test_the_dag_promotes_a_good_model_only_and_fails_with_its_job(rows, tmp_path):
    settings = {
        "config": str(tmp_path / "job.toml"),
        "date_col": "at",
        "root": str(tmp_path),
        "python": sys.executable,
    }

    def airflow(*arguments, master="local[2]"):
        variables = {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "AIRFLOW_HOME": str(tmp_path / "airflow"),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__DAGS_FOLDER": str(JOBS),
            "AIRFLOW_VAR_OSS_SPARK": json.dumps(settings),
            "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": master}),
            "SPARK_DRIVER_MEMORY": "1g",
        }
        program = Path(os.environ["AIRFLOW_VENV"], "bin", "airflow")
        return subprocess.run(
            [program, *arguments], env=os.environ | variables, capture_output=True, text=True
        )

    def run(day, options, **where):
        Path("job.toml").write_text(f"input = '{tmp_path}/rows.parquet'\nfloor = 0.2\n{options}")
        return airflow("dags", "test", "oss_spark", day, **where)

    assert airflow("db", "migrate").returncode == 0
    with cluster(tmp_path, 1) as running:
        good = run("2024-04-28", "label = 'fraud'", master=running.url)
    assert good.returncode == 0, good.stdout[-5000:]
    promoted = Registry(tmp_path / "models").current_id()

    bad = run("2024-04-29", "label = 'fraud'\nfeatures = ['age']")
    assert (bad.returncode, "rejected" in bad.stdout) == (0, True)
    scores = pd.read_parquet("scores")
    assert set(scores["model_id"]) == {promoted}
    assert len(scores) == rows["at"].between("2024-04-27", "2024-04-29").sum()

    broken = run("2024-04-30", "label = 'absent'")
    assert (broken.returncode, "no column 'absent'" in broken.stdout) == (1, True)
