import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pyspark
import pytest
from pyspark.sql import SparkSession

import servers
from gateway import ROOT, Gateway, documented, download_settings


@pytest.fixture
def rows(java, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_parquet("rows.parquet")
    return table


@pytest.fixture
def path_without_java(tmp_path):
    """A PATH with all of the system's programs but that one."""
    folder = tmp_path / "programs"
    folder.mkdir()
    for program in Path("/usr/bin").iterdir():
        if program.name != "java":
            (folder / program.name).symlink_to(program)
    return str(folder)


@pytest.fixture(scope="session")
def packaged():
    """A clone of a user's other than root, packaged as the docs say."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        home.chmod(0o755)
        listed = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT)
        for name in map(os.fsdecode, listed.splitlines()):
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, home / name)
        shutil.copy(shutil.which("uv"), home)
        servers.hand_over(home)
        variables = download_settings() | {"PATH": f"{home}:/usr/bin:/bin", "HOME": folder}
        script = "\n".join(documented("Package"))
        subprocess.run(
            ["bash", "-ec", script], cwd=home, env=variables, check=True, **servers.AS_USER
        )
        yield home


@pytest.fixture(scope="session")
def gateway(packaged):
    with servers.hadoop() as hadoop:
        yield Gateway(hadoop, packaged)


@pytest.fixture(scope="session")
def spark(java, tmp_path_factory):
    """With a Hive metastore, and all the connectors that there are for this version of Spark."""
    folder, is_old = tmp_path_factory.mktemp("catalogs"), pyspark.__version__.startswith("3.")
    settings = {
        "spark.driver.extraClassPath": ":".join(
            map(str, servers.jars("spark-3.5" if is_old else "spark-4"))
        ),
        "spark.driver.extraJavaOptions": f"{servers.QUICK_JAVA} -Dderby.system.home={folder}",
        "spark.sql.warehouse.dir": folder / "warehouse",
        "spark.sql.shuffle.partitions": 2,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
    }
    if is_old:
        settings |= {
            "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
            "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
            "spark.databricks.delta.snapshotPartitions": 1,
            "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.ice.type": "hadoop",
            "spark.sql.catalog.ice.warehouse": folder / "iceberg",
        }
    builder = SparkSession.builder.master("local[2]").enableHiveSupport()
    session = builder.config(map={key: str(value) for key, value in settings.items()}).getOrCreate()
    yield session
    session.stop()
