"""docs/cluster.md, followed to the letter on real HDFS and YARN."""

import io
import json
import time
from itertools import takewhile

import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import oss_spark
from gateway import ANALYST, documented, wait_until
from oss_spark.sklearn import AdaBoostBalanceClassifier, OneSidedSelection
from samples import payments

pytestmark = pytest.mark.system
HOME = f"/user/{ANALYST}"
SLOW = {"n_partitions": 8, "n_rounds": 3000}  # so that there is time to kill a container
LATER = payments(3000, seed=1)


@pytest.fixture(scope="module")
def site(gateway, table):
    for place, part in enumerate([table[:1000], table[1000:]]):
        gateway.put(f"/payments/{place}.parquet", part)
    gateway.put("/later/0.parquet", LATER)
    return gateway


def finish(site, job):
    printed = job.communicate(timeout=600)[0]
    assert job.returncode == 0, printed[-2000:] + site.latest_output()
    return printed


def assert_a_kill_during_a_write_leaves_the_old_output(site):
    before = site.parts("/scores")
    site.put("/many/0.parquet", pd.concat([LATER] * 300))
    predict = "jobs/predict.py hdfs:///many --model models --output /scores --overwrite --explain 3"
    job = site.start("cluster", f"$submit {predict}")

    def is_writing():
        staged = [name for name in site.names("/") if "staged" in name]
        return staged and site.names(f"/{staged[0]}")

    wait_until(is_writing, job)
    application = site.latest_application()["id"]
    site.yarn(f"/apps/{application}/state?user.name={ANALYST}", "PUT", b'{"state": "KILLED"}')
    assert "killed" in job.communicate(timeout=600)[0].lower()
    assert site.parts("/scores") == before


@pytest.mark.parametrize("mode", ["client", "cluster"])
def test_every_documented_command(site, table, tmp_path, mode):
    for path in (HOME, "/scores"):
        site.remove(path)
    options = SLOW if mode == "client" else {}
    lines = [f"{name} = {value}" for name, value in options.items()]
    (site.clone / "fraud.toml").write_text("\n".join(["label = 'fraud'", *lines]))
    train, evaluate, *others = (line for line in documented("YARN") if line.startswith("$submit"))

    job = site.start(mode, train)
    if mode == "client":
        said = list(takewhile(lambda line: not line.startswith("Cleaning"), job.stdout))
        assert site.executors(), "".join(said)
        time.sleep(1)
        site.executors()[0].kill()
    assert ("Lost executor" in finish(site, job)) == (mode == "client")
    assert site.latest_application()["applicationTags"].count("site-default") == 1
    laptop = AdaBoostBalanceClassifier(**options).fit(table, table["fraud"]).predict_proba(LATER)
    model = oss_spark.load(site.fetch_model(f"{HOME}/model", tmp_path))
    assert (model.predict_proba(LATER) == laptop).all()
    assert site.read(f"{HOME}/report.html").endswith(b"</html>\n")

    printed = finish(site, site.start(mode, evaluate))
    figures = json.loads(
        site.latest_application()["diagnostics"]
        if mode == "cluster"
        else next(line for line in printed.splitlines() if line.startswith("{"))
    )
    expected = average_precision_score(LATER["fraud"], laptop[:, 1])
    assert figures["average_precision"] == pytest.approx(expected)

    for command in others:
        finish(site, site.start(mode, command))
    assert (site.table("/scores")["probability"] == laptop[:, 1]).all()
    _, kept = OneSidedSelection().fit_resample(table.drop(columns="fraud"), table["fraud"])
    clean = pd.read_csv(io.BytesIO(site.read(f"{HOME}/clean.csv")))
    assert clean["fraud"].value_counts().to_dict() == kept.value_counts().to_dict()

    # The shipped kernels served, though YARN made them read-only.
    logs = [log.read_text() for log in site.hadoop.logs.rglob("std*")]
    assert any("Executor" in text for text in logs)
    assert not any("Compiling kernels" in text for text in logs)
    if mode == "cluster":
        assert_a_kill_during_a_write_leaves_the_old_output(site)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--label absent", "Error: The input has no column 'absent'"),
        ("--config /etc/unshipped.toml", "ship the file with spark-submit's --files"),
    ],
)
def test_a_mistake_in_cluster_mode_is_told_and_not_tried_again(site, arguments, message):
    (site.clone / "fraud.toml").touch()
    job = site.start("cluster", f"$submit jobs/train.py hdfs:///payments --model m {arguments}")
    assert message in job.communicate(timeout=600)[0]
    assert job.returncode
    application = site.latest_application()
    attempts = site.yarn(f"/apps/{application['id']}/appattempts")["appAttempts"]["appAttempt"]
    assert (application["finalStatus"], len(attempts)) == ("FAILED", 1)
