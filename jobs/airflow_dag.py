"""Each day: train, promote the model if later rows show that it is good, and score yesterday.

The Airflow Variable `oss_spark` is JSON with these keys:

    config    a TOML file of options, such as conf/train.toml
    date_col  the input's column of dates or times
    root      the folder for candidates/, models/ and scores/
    python    an interpreter that has oss_spark, apart from Airflow's own
"""

import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, CronTriggerTimetable

LABEL_DELAY, JUDGED_DAYS, TRAINED_DAYS = 14, 14, 90
ARCHIVE = ""  # the path of environment.tar.gz, if the executors lack that interpreter

DAY = "{{ day_of(dag_run) }}"
ROOT, PYTHON = "{{ var.json.oss_spark.root }}", "{{ var.json.oss_spark.python }}"
CANDIDATE, REGISTRY = f"{ROOT}/candidates/{DAY}", f"{ROOT}/models"


def day_of(run: Any, days_ago: int = 0) -> str:
    """A run that was started by hand, or by an asset, may have no logical date."""
    return f"{(run.logical_date or run.run_after) - timedelta(days_ago):%Y-%m-%d}"


def window(settings: dict[str, str], run: Any, n_days: int, delay: int) -> str:
    """The ``n_days`` that end ``delay`` days before the run's, within the config's own `where`."""
    column = "`" + settings["date_col"].replace("`", "``") + "`"
    days = f"{column} >= '{day_of(run, delay + n_days)}' and {column} < '{day_of(run, delay)}'"
    own = tomllib.loads(Path(settings["config"]).read_text("utf-8-sig")).get("where")
    return f"({own}\n) and {days}" if own else days  # it may end in a comment


def job(command: str, n_days: int, delay: int, *arguments: str) -> SparkSubmitOperator:
    return SparkSubmitOperator(
        task_id=command,
        name=f"oss_spark-{command}",
        application=str(Path(__file__).with_name(f"{command}.py")),
        application_args=[
            "--config",
            "{{ var.json.oss_spark.config }}",
            "--where",
            f"{{{{ window(var.json.oss_spark, dag_run, {n_days}, {delay}) }}}}",
            *arguments,
        ],
        archives=ARCHIVE and f"{ARCHIVE}#env",
        env_vars={
            "PYSPARK_DRIVER_PYTHON": PYTHON,
            "PYSPARK_PYTHON": "./env/bin/python" if ARCHIVE else PYTHON,
        },
    )


with DAG(
    "oss_spark",
    # Unlike a bare cron text, this dates a run by its own day under every setting of Airflow's.
    schedule=CronTriggerTimetable("0 0 * * *", timezone="UTC"),
    start_date=datetime(2024, 1, 1, tzinfo=UTC),
    catchup=False,
    default_args={"retries": 2},
    user_defined_macros={"day_of": day_of, "window": window},
):
    (
        job("train", TRAINED_DAYS, LABEL_DELAY + JUDGED_DAYS, "--model", CANDIDATE, "--overwrite")
        >> job("promote", JUDGED_DAYS, LABEL_DELAY, "--model", CANDIDATE, "--registry", REGISTRY, "--as-of", DAY)
        >> job(
            "predict", 1, 0, "--model", REGISTRY, "--output", f"{ROOT}/scores/run={DAY}",
            "--model-id-col", "model_id", "--overwrite",
        )
    )  # fmt: skip
