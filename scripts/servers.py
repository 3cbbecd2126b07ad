"""Fetch real servers and start them on loopback: HDFS with YARN, S3 and PostgreSQL.

They are for the tests. `python scripts/servers.py` only fetches, into the temporary folder.
Root ignores file modes, so where root runs this, the servers and their jobs run as nobody.
"""

import os
import pwd
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import urlretrieve
from xml.sax.saxutils import escape

import psutil
import pyspark

from standalone import free_port

MAVEN = "https://repo.maven.apache.org/maven2"
JARS = {
    "hadoop": [
        "org.apache.hadoop:hadoop-client-minicluster:3.5.0",
        "org.apache.hadoop:hadoop-client-api:3.5.0",
        "org.apache.hadoop:hadoop-client-runtime:3.5.0",
        "commons-logging:commons-logging:1.3.0",
        "org.slf4j:slf4j-api:1.7.36",
        "org.slf4j:slf4j-simple:1.7.36",
        "ch.qos.reload4j:reload4j:1.2.22",
        "org.bouncycastle:bcprov-jdk18on:1.82",
        "org.bouncycastle:bcpkix-jdk18on:1.82",
        "org.bouncycastle:bcutil-jdk18on:1.82",
    ],
    "spark-3.5": [
        "org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.12.0",
        "io.delta:delta-spark_2.12:3.3.3",
        "io.delta:delta-storage:3.3.3",
        "org.postgresql:postgresql:42.7.15",
    ],
    "spark-4": [
        "org.apache.hadoop:hadoop-aws:3.5.0",
        "software.amazon.awssdk:bundle:2.35.4",
        "software.amazon.s3.analyticsaccelerator:analyticsaccelerator-s3:1.3.1",
        "org.postgresql:postgresql:42.7.15",
    ],
}
PROGRAMS = ["seaweedfs=4.18", "postgresql"]  # from conda-forge
USER = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
AS_USER: dict[str, Any] = (
    {"user": USER.pw_uid, "group": USER.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
)
# The tests' JVMs live for seconds, so the optimising compiler would only take the cores.
QUICK_JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
S3_KEYS = "made-up-key", "made-up-secret"


def _downloads() -> Path:
    """Outside the checkout, which another user may not be able to reach."""
    folder = Path(tempfile.gettempdir(), "oss_spark-servers")
    folder.mkdir(exist_ok=True)
    if folder.owner() != pwd.getpwuid(os.geteuid()).pw_name:
        raise PermissionError(f"{folder} is another user's; point TMPDIR elsewhere.")
    return folder


def jars(group: str) -> list[Path]:
    found = []
    for artifact in JARS[group]:
        owner, name, version = artifact.split(":")
        found.append(jar := _downloads() / "jars" / f"{name}-{version}.jar")
        if not jar.exists():
            jar.parent.mkdir(parents=True, exist_ok=True)
            url = "/".join([MAVEN, *owner.split("."), name, version, jar.name])
            Path(urlretrieve(url, jar.with_suffix(".part"))[0]).rename(jar)
    return found


def program(name: str) -> Path:
    prefix = _downloads() / "programs"
    if not (prefix / "bin" / name).exists():
        create = ["micromamba", "create", "-q", "-y", "--always-copy", "-c", "conda-forge"]
        subprocess.run([*create, "-p", prefix, *PROGRAMS], check=True)
    return prefix / "bin" / name


def hand_over(folder: Path) -> None:
    """Make it, and all in it, the user's."""
    for path in [folder, *folder.rglob("*")]:
        os.lchown(path, USER.pw_uid, USER.pw_gid)


def kill_family(process: subprocess.Popen[Any]) -> None:
    """With all that it started, even in sessions of their own, as YARN's containers are."""
    with suppress(psutil.NoSuchProcess):
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


class _Site(ExitStack):
    """A folder of the user's, and the servers that run in it."""

    def __init__(self, **variables: str) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="servers-")))
        self.folder.chmod(0o755)
        hand_over(self.folder)
        self.variables = {"PATH": "/usr/bin:/bin", "HOME": str(self.folder)} | variables
        self.started: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, *command: object) -> subprocess.Popen[bytes]:
        log = self.enter_context((self.folder / f"{name}.log").open("w"))
        process = subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, cwd=self.folder, env=self.variables,
            **AS_USER,
        )  # fmt: skip
        self.callback(kill_family, process)
        self.started[name] = process
        return process

    def wait_for(self, name: str, words: str) -> None:
        """Until that server's log has them."""
        log, deadline = self.folder / f"{name}.log", time.monotonic() + 180
        while words not in log.read_text():
            failed = [own for own, process in self.started.items() if process.poll()]
            if failed or time.monotonic() > deadline:
                told = log.with_stem([*failed, name][0]).read_text()
                raise RuntimeError(f"{[*failed, name][0]} did not start:\n{told[-3000:]}")
            time.sleep(0.2)


@dataclass
class Hadoop:
    variables: dict[str, str]  # a gateway node's environment
    hdfs: str  # the address of WebHDFS
    yarn: str  # and of the ResourceManager's REST interface
    node_manager: subprocess.Popen[bytes]
    logs: Path  # the containers'


@contextmanager
def hadoop() -> Iterator[Hadoop]:
    """A NameNode, a DataNode, a ResourceManager and a NodeManager, with Spark installed beside."""
    java = Path(str(shutil.which("java"))).resolve()
    with _Site(JAVA_HOME=str(java.parents[1]), SPARK_LOCAL_IP="127.0.0.1") as site:
        conf, spark = site.folder / "conf", site.folder / "spark"
        settings = _hadoop_settings(site.folder)
        _write_xml(conf, settings)
        _install_spark(spark)
        classes = ":".join(map(str, [conf, *jars("hadoop")]))
        opens = "--add-opens=java.base/java.lang=ALL-UNNAMED"
        daemon = [java, *QUICK_JAVA.split(), "-Xmx512m", opens, "-cp", classes]
        shell = spark / "bin" / "hadoop"  # only `hadoop fs`
        words = shlex.join(map(str, [*daemon, "org.apache.hadoop.fs.FsShell"]))
        shell.write_text(f'#!/bin/sh\nshift\nexec {words} "$@"\n')
        shell.chmod(0o755)
        hdfs, yarn = "org.apache.hadoop.hdfs.server", "org.apache.hadoop.yarn.server"
        site.start("resources", *daemon, f"{yarn}.resourcemanager.ResourceManager")
        site.start("format", *daemon, f"{hdfs}.namenode.NameNode", "-format").wait()
        site.start("names", *daemon, f"{hdfs}.namenode.NameNode")
        site.start("data", *daemon, f"{hdfs}.datanode.DataNode")
        node_manager = site.start("node", *daemon, f"{yarn}.nodemanager.NodeManager")
        site.wait_for("data", "Successfully sent block report")
        site.wait_for("node", "Registered with ResourceManager")
        gateway = {"HADOOP_CONF_DIR": str(conf), "SPARK_HOME": str(spark)}
        yield Hadoop(
            site.variables | gateway | {"PATH": f"{spark}/bin:/usr/bin:/bin"},
            f"http://{settings['hdfs-site']['dfs.namenode.http-address']}/webhdfs/v1",
            f"http://{settings['yarn-site']['yarn.resourcemanager.webapp.address']}/ws/v1/cluster",
            node_manager,
            site.folder / "logs",
        )


def _hadoop_settings(folder: Path) -> dict[str, dict[str, object]]:
    """Addresses, folders, and what one small node needs. All else is Hadoop's default."""

    def addresses(prefix: str, *names: str) -> dict[str, object]:
        return {f"{prefix}.{name}": f"127.0.0.1:{free_port()}" for name in names}

    services = "address", "scheduler.address", "resource-tracker.address", "admin.address"
    return {
        "core-site": {
            "fs.defaultFS": f"hdfs://127.0.0.1:{free_port()}",
            "hadoop.tmp.dir": folder / "store",
        },
        "hdfs-site": addresses("dfs.namenode", "http-address")
        | addresses("dfs.datanode", "address", "ipc.address", "http.address")
        | {"dfs.replication": 1, "dfs.datanode.hostname": "127.0.0.1"},
        "yarn-site": addresses("yarn.resourcemanager", *services, "webapp.address")
        | addresses("yarn.nodemanager", "address", "localizer.address", "webapp.address")
        | {"yarn.nodemanager.log-dirs": folder / "logs"}
        | {"yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 99},
        "capacity-scheduler": {
            "yarn.scheduler.capacity.root.queues": "default",
            "yarn.scheduler.capacity.root.default.capacity": 100,
        },
    }


def _write_xml(folder: Path, files: Mapping[str, Mapping[str, object]]) -> None:
    folder.mkdir()
    for name, settings in files.items():
        properties = "".join(
            f"<property><name>{key}</name><value>{escape(str(value))}</value></property>\n"
            for key, value in settings.items()
        )
        (folder / f"{name}.xml").write_text(f"<configuration>\n{properties}</configuration>\n")


def _install_spark(home: Path) -> None:
    """As a site does: the jars are on every node, and it has defaults of its own."""
    for part in ("bin", "jars", "python"):
        shutil.copytree(Path(pyspark.__file__).with_name(part), home / part)
    (home / "conf").mkdir()
    (home / "conf" / "spark-defaults.conf").write_text(
        f"spark.yarn.jars local:{home}/jars/*\n"
        f"spark.driver.defaultJavaOptions {QUICK_JAVA}\n"
        f"spark.executor.defaultJavaOptions {QUICK_JAVA}\n"
        f"spark.yarn.am.extraJavaOptions {QUICK_JAVA}\n"
        "spark.yarn.appMasterEnv.SPARK_LOCAL_IP 127.0.0.1\n"
        "spark.yarn.tags site-default\n"
        "spark.executor.instances 1\n"
        "spark.ui.enabled false\n"
    )


@contextmanager
def s3() -> Iterator[str]:
    """SeaweedFS. Yields its address."""
    with _Site(AWS_ACCESS_KEY_ID=S3_KEYS[0], AWS_SECRET_ACCESS_KEY=S3_KEYS[1]) as site:
        ports = {
            f"{part}.port{kind}": free_port()
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        flags = {"dir": site.folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1"} | ports
        flags |= {"s3.port.iceberg": 0, "master.volumeSizeLimitMB": 64, "volume.max": 100}
        words = (f"-{key}={value}" for key, value in flags.items())
        site.start("s3", program("weed"), "server", "-s3", "-master.telemetry=false", *words)
        site.wait_for("s3", "Start Seaweed S3 API Server")
        socket.create_connection(("127.0.0.1", ports["s3.port"]), 30).close()
        yield f"http://127.0.0.1:{ports['s3.port']}"


def s3a_settings(address: str) -> dict[str, str]:
    """With these, S3A never looks for a cloud or for its metadata service."""
    settings = {
        "endpoint": address,
        "endpoint.region": "us-east-1",
        "path.style.access": "true",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": S3_KEYS[0],
        "secret.key": S3_KEYS[1],
    }
    return {f"spark.hadoop.fs.s3a.{key}": value for key, value in settings.items()}


@contextmanager
def postgres() -> Iterator[tuple[str, Path]]:
    """Yields its JDBC address, and its log, which holds every statement."""
    with _Site() as site:
        port = free_port()
        site.start("create", program("initdb"), "-D", "db", "-U", "test", "-E", "UTF8").wait()
        listen = "-h", "127.0.0.1", "-p", port, "-k", site.folder
        site.start("db", program("postgres"), "-D", "db", *listen, "-c", "log_statement=all")
        site.wait_for("db", "ready to accept connections")
        yield f"jdbc:postgresql://127.0.0.1:{port}/postgres?user=test", site.folder / "db.log"


if __name__ == "__main__":
    for each in JARS:
        jars(each)
    program("weed")
