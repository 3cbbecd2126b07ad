"""A real Spark standalone cluster on loopback, for the scale benchmark and the tests."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

BIN, JOBS = Path(sys.executable).parent, Path(__file__).parents[1] / "jobs"
_PORTS = iter(random.sample(range(20_000, 32_000), 1000))


@dataclass
class Cluster:
    url: str
    workers: list[subprocess.Popen[bytes]]


def environment(**more: str) -> dict[str, str]:
    pythons = dict.fromkeys(["PYSPARK_PYTHON", "PYSPARK_DRIVER_PYTHON"], sys.executable)
    inherited = {key: value for key, value in os.environ.items() if key != "SPARK_DRIVER_MEMORY"}
    return inherited | pythons | {"SPARK_LOCAL_IP": "127.0.0.1"} | more


@contextmanager
def cluster(folder: Path, n_workers: int = 2, is_pinned: bool = False) -> Iterator[Cluster]:
    """Each worker has one core and 1 GB, and works in ``folder``.

    Unless it is pinned, a worker's JVM and its Python run on two cores at once.
    """
    port, page = free_port(), free_port()
    url = f"spark://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(role: str, name: str, *arguments: object) -> subprocess.Popen[bytes]:
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            command = (
                BIN / "spark-class",
                f"org.apache.spark.deploy.{role}",
                "--host",
                "127.0.0.1",
                *arguments,
            )
            settings = environment(
                SPARK_LOCAL_DIRS=str(folder), SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false"
            )
            process = subprocess.Popen(
                list(map(str, command)),
                stdout=log,
                stderr=log,
                env=settings,
                start_new_session=True,
            )
            stack.callback(kill, process)
            return process

        start("master.Master", "master", "--port", port, "--webui-port", page)
        _wait_for(page, 0)
        size = "--cores", 1, "--memory", "1g", "--webui-port", 0
        workers = [
            start("worker.Worker", f"w{i}", *size, "--work-dir", folder / f"w{i}", url)
            for i in range(n_workers)
        ]
        _wait_for(page, n_workers)
        for worker, core in zip(
            workers, sorted(os.sched_getaffinity(0)) if is_pinned else [], strict=False
        ):
            subprocess.run(
                ["taskset", "-acp", str(core), str(worker.pid)],
                check=True,
                stdout=subprocess.DEVNULL,
            )
        yield Cluster(url, workers)


def kill(process: subprocess.Popen[bytes]) -> None:
    """With its executors, as when a machine is lost."""
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def free_port() -> int:
    """From below the range that the system hands out, where a client could take it first."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("No port is free.")


def _wait_for(page: int, n_workers: int) -> None:
    deadline, browser = time.monotonic() + 120, build_opener(ProxyHandler({}))
    while time.monotonic() < deadline:
        with (
            suppress(OSError, ValueError),
            browser.open(f"http://127.0.0.1:{page}/json/") as response,
        ):
            if json.load(response)["aliveworkers"] == n_workers:
                return
        time.sleep(0.3)
    raise TimeoutError("The cluster did not start; see its logs.")
