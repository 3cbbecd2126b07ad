"""Hadoop's S3A against a real S3 server, where a folder is renamed by copying each file."""

import os
import subprocess
import time
from itertools import count
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import servers
from gateway import wait_until
from oss_spark.engines.spark import session
from oss_spark.engines.spark.launching import Request
from oss_spark.io.paths import locate
from standalone import BIN

pytestmark = pytest.mark.system
NUMBERS = count()


@pytest.fixture(scope="module")
def address(spark):
    with servers.s3() as running:
        for key, value in servers.s3a_settings(running).items():
            spark.conf.set(key.removeprefix("spark.hadoop."), value)
        yield running


@pytest.fixture
def store(address, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return fs.S3FileSystem(
        access_key=servers.S3_KEYS[0],
        secret_key=servers.S3_KEYS[1],
        region="us-east-1",
        endpoint_override=address,
        allow_bucket_creation=True,
    )


@pytest.fixture
def bucket(store):
    store.create_dir(name := f"bucket{next(NUMBERS)}")
    return name


def names(store, folder):
    found = store.get_file_info(fs.FileSelector(folder, recursive=True))
    return sorted(file.path.removeprefix(f"{folder}/") for file in found if file.is_file)


def test_outputs_and_a_registry_at_the_root_of_a_bucket(engines, store, bucket, table, fitted):
    cli, root = engines["spark"], f"s3a://{bucket}"
    pq.write_table(pa.table(table), f"{bucket}/in.parquet", filesystem=store)
    for extra in (["--n-rounds", 2], []):
        train = "--label", "fraud", "--model", f"{root}/model", "--report", f"{root}/r.html"
        id_ = cli("train", f"{root}/in.parquet", *train, "--overwrite", *extra)["id"]

    store.create_dir(registry := f"{bucket}-registry")
    half = f"{registry}/versions/{id_}/metadata"
    store.create_dir(half)
    (part,) = names(store, f"{bucket}/model/metadata")
    store.copy_file(f"{bucket}/model/metadata/{part}", f"{half}/{part}")
    promote = "--model", f"{root}/model", "--registry", f"s3a://{registry}", "--as-of", "2024-07-01"
    assert cli("promote", f"{root}/in.parquet", *promote)["verdict"] == "promoted"

    abandoned = f"{bucket}/.scores.staged-{time.time() - 8 * 86400:.0f}-abc"
    store.copy_file(f"{bucket}/in.parquet", f"{abandoned}/output/part-0.parquet")
    store.create_dir(whole := f"{bucket}-scores")
    for output in (f"{root}/scores", f"{root}/s.csv", f"s3a://{whole}") * 2:
        predict = "--model", f"s3a://{registry}", "--output", output, "--overwrite"
        cli("predict", f"{root}/in.parquet", *predict)
    expected = fitted.predict_proba(table)[:, 1]
    for folder in (f"{bucket}/scores", whole):
        assert (pq.read_table(folder, filesystem=store)["probability"].to_numpy() == expected).all()
    with store.open_input_stream(f"{bucket}/s.csv") as file:
        assert pd.read_csv(file)["probability"].to_numpy() == pytest.approx(expected)
    assert not [name for name in names(store, bucket) + names(store, whole) if "staged" in name]
    assert "cannot be reached" in cli.refusal("inspect", "--model", "s3a://no-such-bucket/model")


def test_a_folder_that_goes_after_it_was_listed_is_empty(store, bucket):
    store.open_output_stream(f"{bucket}/output/_temporary/part").close()
    with session.available(Request()):
        (listed,) = locate(f"s3a://{bucket}/output").iterdir()
        assert [file.name for file in listed.iterdir()] == ["part"]
        listed.remove()
        assert listed.iterdir() == []


def test_a_kill_in_mid_copy(engines, address, store, bucket, table, saved):
    cli, output = engines["spark"], f"s3a://{bucket}/scores"
    Path("in").mkdir()
    for place in range(40):
        table[place::40].to_parquet(f"in/{place}.parquet")
    predict = "predict", "in", "--model", saved, "--output", output, "--overwrite"
    cli(*predict, "--where", "age < 30")
    before = names(store, f"{bucket}/scores")

    Path("conf").mkdir()
    site = servers.s3a_settings(address) | {
        "spark.driver.extraClassPath": ":".join(map(str, servers.jars("spark-4"))),
        "spark.driver.defaultJavaOptions": "-XX:+UseG1GC",
        "spark.sql.adaptive.enabled": "false",  # so that there are many parts
        "spark.sql.shuffle.partitions": 60,
    }
    Path("conf/spark-defaults.conf").write_text("".join(f"{k} {v}\n" for k, v in site.items()))
    job = subprocess.Popen(
        [BIN / "oss-spark", *predict],
        env=os.environ | {"SPARK_CONF_DIR": "conf"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    wait_until(lambda: len(names(store, f"{bucket}/scores")) > len(before) + 1, job)
    servers.kill_family(job)

    assert "_SUCCESS" not in names(store, f"{bucket}/scores")
    assert "cut short" in cli.refusal(
        "evaluate", output, "--score-col", "probability", "--label", "fraud"
    )
    with pytest.raises(pa.ArrowInvalid):
        pq.read_table(f"{bucket}/scores", filesystem=store)
    assert "already exists" in cli.refusal(*predict[:-1])  # which first settles the swap
    n_rows = len(pq.read_table(f"{bucket}/scores", filesystem=store))
    assert n_rows in ((table["age"] < 30).sum(), len(table))
    cli(*predict)
    assert len(pq.read_table(f"{bucket}/scores", filesystem=store)) == len(table)
