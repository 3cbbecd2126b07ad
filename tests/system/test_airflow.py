import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from standalone import JOBS

pytestmark = pytest.mark.system
AIRFLOW = Path(os.environ.get("AIRFLOW_VENV", ""), "bin")
WITH_NO_LOGICAL_DATE = """
import sys, pendulum
from airflow.utils.cli import get_bagged_dag
run = get_bagged_dag(None, "oss_spark").test(logical_date=None, run_after=pendulum.parse(sys.argv[1]))
sys.exit(run.logical_date is not None or run.state != "success")
"""


def test_the_dag_promotes_a_good_model_only_and_fails_with_its_job(rows, gateway, tmp_path):
    gateway.put("/daily/rows.parquet", rows)
    dag = shutil.copytree(JOBS, tmp_path / "dags") / "airflow_dag.py"
    settings = {
        "config": str(tmp_path / "job.toml"),
        "date_col": "at",
        "root": "hdfs:///fraud",
        "python": str(gateway.clone / "env" / "bin" / "python"),
    }

    def airflow(program, *arguments, master="local[2]"):
        variables = {
            "AIRFLOW_HOME": str(tmp_path / "airflow"),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__DAGS_FOLDER": str(dag.parent),
            "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "1",
            "AIRFLOW_VAR_OSS_SPARK": json.dumps(settings),
            "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": master}),
        }
        return subprocess.run(
            [AIRFLOW / program, *arguments],
            env=gateway.variables | variables,
            capture_output=True,
            text=True,
        )

    def configure(options):
        common = "input = 'hdfs:///daily'\nfloor = 0.2\nwhere = 'age > 20 or abroad'\n"
        Path("job.toml").write_text(common + options)

    assert airflow("airflow", "db", "migrate").returncode == 0
    plain = dag.read_text()
    dag.write_text(plain.replace('ARCHIVE = ""', 'ARCHIVE = "hdfs:///environment.tar.gz"'))
    configure("label = 'fraud'\nentity = ['age']\nlabel_delay = '1d'")
    good = airflow("python", "-c", WITH_NO_LOGICAL_DATE, "2024-04-28T06:00", master="yarn")
    assert good.returncode == 0, good.stdout[-5000:] + good.stderr[-2000:]
    assert gateway.latest_application()["name"] == "oss_spark-predict"
    (promoted,) = gateway.names("/fraud/models/current")

    dag.write_text(plain)
    configure("label = 'fraud'\nfeatures = ['age']")
    bad = airflow("airflow", "dags", "test", "oss_spark", "2024-04-29")
    assert (bad.returncode, "rejected" in bad.stdout) == (0, True)
    scores = pd.concat(gateway.table(f"/fraud/scores/run=2024-04-{day}") for day in (28, 29))
    assert set(scores["model_id"]) == {promoted.split("_")[-1]}
    recent = rows[rows["at"].between("2024-04-27", "2024-04-29")]
    assert len(scores) == len(recent.query("age > 20 or abroad")) < len(recent)

    configure("label = 'absent'")
    broken = airflow("airflow", "dags", "test", "oss_spark", "2024-04-30")
    assert (broken.returncode, "no column 'absent'" in broken.stdout) == (1, True)
    with closing(sqlite3.connect(tmp_path / "airflow" / "airflow.db")) as records:
        assert records.execute("SELECT max(try_number) FROM task_instance").fetchone() == (3,)
