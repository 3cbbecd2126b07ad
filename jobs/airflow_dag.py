"""Each day: train, promote the model if later rows show that it is good, and score yesterday.

The Airflow Variable `oss_spark` is JSON with these keys:

    config    a TOML file of options, such as conf/train.toml
    date_col  the input's column of dates or times
    root      the folder for candidates/, models/ and scores/
    python    an interpreter that has oss_spark, apart from Airflow's own
"""

from datetime import UTC, datetime
from pathlib import Path

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG

LABEL_DELAY, JUDGED_DAYS, TRAINED_DAYS = 14, 14, 90

ROOT = "{{ var.json.oss_spark.root }}"
CANDIDATE, REGISTRY = ROOT + "/candidates/{{ ds }}", ROOT + "/models"


def job(command: str, n_days: int, delay: int, *arguments: str) -> SparkSubmitOperator:
    """Runs on the ``n_days`` that end ``delay`` days before the run's date."""
    column = "`{{ var.json.oss_spark.date_col }}`"
    start, end = (f"'{{{{ macros.ds_add(ds, -{ago}) }}}}'" for ago in (delay + n_days, delay))
    window = f"{column} >= {start} and {column} < {end}"
    return SparkSubmitOperator(
        task_id=command,
        name=f"oss_spark-{command}",
        application=str(Path(__file__).with_name(f"{command}.py")),
        application_args=[
            "--config",
            "{{ var.json.oss_spark.config }}",
            "--where",
            window,
            *arguments,
        ],
        env_vars={"PYSPARK_PYTHON": "{{ var.json.oss_spark.python }}"},
    )


with DAG(
    "oss_spark", schedule="@daily", start_date=datetime(2024, 1, 1, tzinfo=UTC), catchup=False
):
    (
        job("train", TRAINED_DAYS, LABEL_DELAY + JUDGED_DAYS, "--model", CANDIDATE, "--overwrite")
        >> job("promote", JUDGED_DAYS, LABEL_DELAY, "--model", CANDIDATE, "--registry", REGISTRY, "--as-of", "{{ ds }}")
        >> job(
            "predict", 1, 0, "--model", REGISTRY, "--output", ROOT + "/scores/run={{ ds }}",
            "--model-id-col", "model_id", "--overwrite",
        )
    )  # fmt: skip
