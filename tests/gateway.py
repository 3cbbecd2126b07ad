"""What a user does at a Hadoop cluster's gateway node, and ways to see what came of it."""

import io
import json
import os
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pandas as pd
import psutil

import servers

ROOT = Path(__file__).parents[1]
ANALYST = "analyst"  # to HDFS, an ordinary user


def documented(title):
    """The commands in one section of docs/cluster.md."""
    section = (ROOT / "docs" / "cluster.md").read_text().split(f"## {title}\n")[1].split("\n## ")[0]
    return re.findall(r"^    (.+)", section, re.M)


def download_settings():
    """What this machine needs to reach the package indexes."""
    pattern = re.compile("CERT|CA_BUNDLE|PROXY|INDEX", re.I)
    return {name: value for name, value in os.environ.items() if pattern.search(name)}


def wait_until(condition, job):
    while not (found := condition()):
        assert job.poll() is None, job.stdout.read()
        time.sleep(0.02)
    return found


class Gateway:
    def __init__(self, hadoop, clone):
        self.hadoop, self.clone = hadoop, clone
        self.variables = hadoop.variables | {"HADOOP_USER_NAME": ANALYST}
        self._hdfs("PUT", "/", "SETPERMISSION&permission=1777", user=servers.USER.pw_name)
        upload, *self._setup = (own for own in documented("YARN") if not own.startswith("$submit"))
        job = self.start("client", upload)
        printed = job.communicate()[0]
        assert job.returncode == 0, printed

    def start(self, mode, command):
        """``command`` may use $submit, as the docs define it."""
        return subprocess.Popen(
            ["bash", "-c", "\n".join([*self._setup, command])],
            cwd=self.clone,
            env=self.variables | {"mode": mode},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **servers.AS_USER,
        )

    def executors(self):
        found = []
        for process in psutil.Process(self.hadoop.node_manager.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.name() == "java" and "--executor-id" in process.cmdline():
                    found.append(process)
        return found

    def latest_application(self):
        return max(self.yarn("/apps")["apps"]["app"], key=lambda about: about["id"])

    def latest_output(self):
        """What its containers printed, to explain a failure."""
        logs = self.hadoop.logs / self.latest_application()["id"]
        return "".join(log.read_text()[-3000:] for log in logs.rglob("stdout"))

    def yarn(self, path, method="GET", body=None):
        return json.loads(_call(method, self.hadoop.yarn + path, body, "application/json"))

    def put(self, path, table):
        self._hdfs("PUT", path, "CREATE&overwrite=true", table.to_parquet(index=False))

    def read(self, path):
        return self._hdfs("GET", path, "OPEN")

    def remove(self, path):
        self._hdfs("DELETE", path, "DELETE&recursive=true")

    def names(self, path):
        listed = json.loads(self._hdfs("GET", path, "LISTSTATUS"))["FileStatuses"]["FileStatus"]
        return [status["pathSuffix"] for status in listed]

    def parts(self, path):
        return {name: self.read(f"{path}/{name}") for name in self.names(path) if "part-" in name}

    def table(self, path):
        return pd.concat(pd.read_parquet(io.BytesIO(part)) for part in self.parts(path).values())

    def fetch_model(self, path, folder):
        for part in ("metadata", "trees"):
            (folder / part).mkdir(parents=True)
            for name, content in self.parts(f"{path}/{part}").items():
                (folder / part / name).write_bytes(content)
        return folder

    def _hdfs(self, method, path, operation, content=None, user=ANALYST):
        url = f"{self.hadoop.hdfs}{path}?op={operation}&user.name={user}"
        if content is None:
            return _call(method, url)
        return _call(
            method, json.loads(_call(method, f"{url}&noredirect=true"))["Location"], content
        )


def _call(method, url, body=None, kind="application/octet-stream"):
    request = Request(url, body, {"Content-Type": kind}, method=method)
    with build_opener(ProxyHandler({})).open(request) as response:
        return response.read()
