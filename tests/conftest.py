import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from oss_spark.cli.main import main
from oss_spark.engines.spark.launching import prepare_environment
from oss_spark.sklearn import AdaBoostBalanceClassifier
from samples import payments

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--data", type=Path, help="a folder of the public tables, for the tests on them"
    )


@pytest.fixture(scope="session")
def data(request):
    return request.config.getoption("--data") or pytest.skip("needs --data")


@pytest.fixture(scope="session")
def java(tmp_path_factory):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    os.environ.setdefault("SPARK_DRIVER_MEMORY", "3g")
    # On such small jobs, Java's optimising compiler takes more of the cores than it gives back.
    os.environ.setdefault(
        "SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m"
    )
    prepare_environment(tmp_path_factory.mktemp("java"))


@pytest.fixture(scope="session")
def mounted(tmp_path_factory):
    """The folder that Spark sees as viewfs://test/mount."""
    return tmp_path_factory.mktemp("mounted")


@pytest.fixture(scope="session")
def spark(java, mounted, tmp_path_factory):
    """With TEST_CONNECT=1, a client of a real Spark Connect server."""
    from pyspark.sql import SparkSession

    builder = SparkSession.builder
    builder = (
        builder.remote("local[2]") if os.environ.get("TEST_CONNECT") else builder.master("local[2]")
    )
    for key, value in {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        "spark.sql.shuffle.partitions": "3",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.hadoop.fs.viewfs.mounttable.test.link./mount": mounted.as_uri(),
    }.items():
        builder = builder.config(key, value)
    session = builder.getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def table():
    return payments(3000)


@pytest.fixture(scope="session")
def fitted(table):
    return AdaBoostBalanceClassifier().fit(table.drop(columns="fraud"), table["fraud"])


@pytest.fixture(scope="session")
def saved(fitted, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model"
    fitted.save(path)
    return path


@pytest.fixture
def as_frame(spark, tmp_path):
    """By way of Parquet, which keeps nulls and types on every version of Spark."""

    def convert(table):
        path = tmp_path / f"frame-{len(list(tmp_path.iterdir()))}.parquet"
        table.to_parquet(path, index=False, coerce_timestamps="us")
        return spark.read.parquet(str(path))

    return convert


class Commands:
    """Runs `oss-spark` in this process, on threads or on the shared session."""

    def __init__(self, capsys, engine):
        self.capsys, self.engine = capsys, engine
        self.master = "local[2]" if engine == "spark" else None

    def __call__(self, *arguments, engine=None):
        """``engine`` is the one that must have run, if it is not the one that was asked for."""
        result = json.loads(self.text(*arguments, "--json"))
        assert result.get("engine", engine or self.engine) == (engine or self.engine)
        return result

    def text(self, *arguments):
        status, printed = self._run(arguments)
        assert status == 0, printed.err
        return printed.out

    def refusal(self, *arguments):
        status, printed = self._run(arguments)
        assert (status, printed.out) == (2, "")
        assert "Traceback" not in printed.err
        last = printed.err.splitlines()[-1]
        assert last.startswith("Error: ")
        return last

    def _run(self, arguments):
        self.capsys.readouterr()
        arguments = [*arguments, "--master", self.master] if self.master else arguments
        return main([str(argument) for argument in arguments]), self.capsys.readouterr()


@pytest.fixture
def engines(spark, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("SPARK_HOME", "SPARK_CONF_DIR", "HADOOP_CONF_DIR"):
        monkeypatch.delenv(name, raising=False)
    return {engine: Commands(capsys, engine) for engine in ("threads", "spark")}


@pytest.fixture(params=["threads", "spark"])
def cli(request, engines):
    return engines[request.param]
