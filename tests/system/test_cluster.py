import json
import subprocess
import sys
import tarfile
import time

import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold

import oss_spark
from oss_spark.sklearn import AdaBoostBalanceClassifier
from standalone import BIN, JOBS, cluster, environment, kill

pytestmark = pytest.mark.system
SUBMIT = [BIN / "spark-submit", "--properties-file", JOBS.parent / "conf" / "spark-defaults.conf"]
TRAIN = [JOBS / "train.py", "rows.parquet", "--label", "fraud", "--model", "m"]


def test_an_archive_is_all_that_executors_need_and_one_may_be_lost(rows, tmp_path, packaged):
    (tmp_path / "environment.tar.gz").symlink_to(packaged / "dist" / "environment.tar.gz")
    with tarfile.open("environment.tar.gz") as archive:
        assert not [name for name in archive.getnames() if "site-packages/pyspark" in name]
    slow = {"n_partitions": 8, "n_rounds": 4000}
    with cluster(tmp_path) as running:
        command = [*SUBMIT, "--master", running.url, "--archives", "environment.tar.gz#env", *TRAIN]
        command += [f"--{name.replace('_', '-')}={value}" for name, value in slow.items()]
        job = subprocess.Popen(
            command,
            env=environment(PYSPARK_PYTHON="./env/bin/python"),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        next(line for line in job.stdout if line.startswith("Cleaning"))
        logs = [next(tmp_path.glob(f"w{i}/*/*/stderr")) for i in range(2)]
        time.sleep(1.5)
        kill(running.workers[0])
        assert "Lost executor" in job.stdout.read()
        assert job.wait() == 0
    assert not any("Compiling kernels" in log.read_text() for log in logs)
    expected = AdaBoostBalanceClassifier(**slow).fit(rows, rows["fraud"]).predict_proba(rows)
    assert (oss_spark.load("m").predict_proba(rows) == expected).all()


def test_executors_without_the_package_are_named_at_once(rows):
    bare = environment(PYSPARK_PYTHON=sys._base_executable)
    job = subprocess.run(
        [*SUBMIT, "--master", "local[1]", *TRAIN], env=bare, capture_output=True, text=True
    )
    assert job.returncode == 2
    assert "set PYSPARK_PYTHON" in job.stdout
    assert "Profiling" not in job.stdout


def test_creditcard_by_spark_submit(java, data, tmp_path):
    table = pd.read_parquet(data / "large" / "creditcard.parquet")
    for name, part in zip(
        ["train", "test"],
        next(StratifiedKFold(4, shuffle=True, random_state=0).split(table, table["label"])),
        strict=True,
    ):
        table.iloc[part].to_parquet(tmp_path / name, index=False)

    def submit(job, *arguments):
        command = [
            BIN / "spark-submit",
            "--master",
            "local-cluster[2,1,1024]",
            JOBS / job,
            *arguments,
            "--model",
            "m",
            "--json",
        ]
        return json.loads(
            subprocess.check_output(
                command, env=environment(), cwd=tmp_path, stderr=subprocess.DEVNULL
            )
        )

    submit("train.py", "train", "--label", "label")
    assert submit("evaluate.py", "test")["average_precision"] >= 0.82
