import os
import subprocess
import sys
from pathlib import Path

import pytest

from oss_spark.engines.spark import java


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Its PATH has only bash. Returns the place for a `java` of the user's own."""
    (tmp_path / "bash").symlink_to("/bin/bash")
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("JAVA_HOME", "PYSPARK_PYTHON", "PYSPARK_GATEWAY_PORT"):
        monkeypatch.setenv(name, "")  # so that it is put back afterwards
        monkeypatch.delenv(name)
    return tmp_path / "java"


def install(program, status):
    program.write_text(f"#!/bin/sh\nexit {status}\n")
    program.chmod(0o700)


@pytest.mark.parametrize("own", ["on the PATH", "JAVA_HOME", "PYSPARK_GATEWAY_PORT"])
def test_a_users_own_java_is_left_alone(machine, monkeypatch, own):
    if own == "on the PATH":
        install(machine, status=0)
    else:
        monkeypatch.setenv(own, "1")
    before = dict(os.environ)
    java.offer_bundled_java()
    assert os.environ == before


@pytest.mark.parametrize("has_stub", [False, True])
def test_the_extra_stands_in_for_a_java_that_is_missing_or_a_stub(machine, has_stub):
    if has_stub:
        install(machine, status=1)
    java.offer_bundled_java()
    program = Path(os.environ["JAVA_HOME"], "bin", "java")
    printed = subprocess.check_output([program, "--add-modules=jdk.incubator.vector", "--version"])
    assert (b"Runtime" in printed, os.environ["PYSPARK_PYTHON"]) == (True, sys.executable)


def test_only_ml_sets_java_up_and_it_leaves_no_folder(machine):
    code = (
        "import os; before = dict(os.environ); import oss_spark; assert os.environ == before;"
        "import oss_spark.ml; print(os.environ['JAVA_HOME'])"
    )
    folder = Path(subprocess.check_output([sys.executable, "-c", code], text=True).strip())
    assert (folder.name.startswith("oss_spark-java"), folder.exists()) == (True, False)
