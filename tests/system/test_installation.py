import os
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from standalone import BIN

pytestmark = pytest.mark.system
ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(command, check=True, **options)


def assert_works(venv, rows, **variables):
    for arguments in [
        "train rows.parquet --label fraud --report r.html --master local[*]",
        "predict rows.parquet --output s.csv",
    ]:
        environment = {
            key: value for key, value in os.environ.items() if "PYSPARK" not in key
        } | variables
        printed = run(
            venv / "bin" / "oss-spark",
            *arguments.split(),
            "--model",
            "m",
            env=environment,
            stderr=subprocess.PIPE,
        )
    assert len(pd.read_csv("s.csv")) == len(rows)
    assert "Plotly" in Path("r.html").read_text()
    assert list(venv.glob("lib/*/site-packages/oss_spark/py.typed"))
    return printed.stderr


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_outside_the_checkout(rows, tmp_path, source):
    if source == "wheel":
        run("uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT)
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run("uv", "venv", "--quiet", "--python", BIN / "python", "venv")
    run("uv", "pip", "install", "--quiet", "--no-compile-bytecode", "--python", "venv", package)
    assert_works(tmp_path / "venv", rows)
    export = subprocess.run(
        ["venv/bin/oss-spark", "export", "--model", "m", "--output", "m.onnx"], capture_output=True
    )
    assert (export.returncode, b"pip install" in export.stderr) == (2, True)


def test_the_images_steps(rows, tmp_path):
    run(BIN / "hadolint", ROOT / "docker" / "Dockerfile")
    run("docker-compose", "-f", ROOT / "docker" / "compose.yaml", "config", "-q")
    context = tmp_path / "source"
    context.mkdir()
    for line in re.findall(r"^COPY (.+)", (ROOT / "docker" / "Dockerfile").read_text(), re.M):
        *sources, target = line.split()
        for source in sources:
            (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(
                ROOT / source, context / target
            )
    run("bash", "install.sh", tmp_path, cwd=context)
    shutil.rmtree(context)
    assert b"Compiling" not in assert_works(
        tmp_path / "venv", rows, NUMBA_CACHE_DIR=str(tmp_path / "kernels")
    )
