import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import oss_spark
from gateway import download_settings
from standalone import BIN

pytestmark = pytest.mark.system
ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(command, check=True, **options)


def assert_works(venv, rows):
    for arguments in [
        "train rows.parquet --label fraud --report r.html --master local[*]",
        "predict rows.parquet --output s.csv",
    ]:
        environment = {key: value for key, value in os.environ.items() if "PYSPARK" not in key}
        run(
            venv / "bin" / "oss-spark",
            *arguments.split(),
            "--model",
            "m",
            env=environment,
        )
    assert len(pd.read_csv("s.csv")) == len(rows)
    assert "showFigures" in Path("r.html").read_text()
    assert list(venv.glob("lib/*/site-packages/oss_spark/py.typed"))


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


def test_the_image_is_built_and_trains_as_its_own_user(rows, fitted, tmp_path):
    """No image can be pulled without an engine's registry, so debootstrap makes the base."""
    run(BIN / "hadolint", ROOT / "docker" / "Dockerfile")
    run("docker-compose", "-f", ROOT / "docker" / "compose.yaml", "config", "-q")

    def buildah(*arguments):
        store = "--root", tmp_path / "store", "--runroot", tmp_path / "run"
        done = subprocess.run(
            ["buildah", *store, "--storage-driver", "vfs", *arguments],
            env=os.environ | {"BUILDAH_ISOLATION": "chroot"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-3000:]
        return done.stdout.strip()

    base = buildah("from", "scratch")
    system = Path(buildah("mount", base))
    run("debootstrap", "--variant=minbase", "bookworm", system, stdout=subprocess.DEVNULL)
    trusted = Path("usr/local/share/ca-certificates")  # a package mirror may need them
    shutil.copytree("/" / trusted, system / trusted, dirs_exist_ok=True)
    buildah("config", *(f"--env={key}={value}" for key, value in download_settings().items()), base)
    buildah("commit", "--quiet", "--rm", base, "base")
    dockerfile = ROOT / "docker" / "Dockerfile"
    buildah("bud", "--pull-never", "--from", "localhost/base", "-t", "ours", "-f", dockerfile, ROOT)

    container = buildah("from", "--pull-never", "ours")
    Path("model").mkdir()
    os.chown("model", 185, 185)
    volumes = "-v", f"{tmp_path}/rows.parquet:/data/rows.parquet", "-v", f"{tmp_path}/model:/model"
    train = "oss-spark train rows.parquet --label fraud --model /model --overwrite"
    script = f"id -un; {train} --n-rounds 2; {train} --master 'local[2]'"
    printed = buildah("run", *volumes, container, "sh", "-ec", script)
    assert (printed.split()[0], "Compiling" in printed) == ("spark", False)
    assert (oss_spark.load("model").predict_proba(rows) == fitted.predict_proba(rows)).all()
    # Another user has no home, and may not write beside the kernels.
    evaluate = "oss-spark", "evaluate", "rows.parquet", "--model", "/model"
    printed = buildah("run", *volumes, "--user", "4321", container, *evaluate)
    assert ("Average precision" in printed, "Compiling" in printed) == (True, False)
    shutil.rmtree(tmp_path / "store")
