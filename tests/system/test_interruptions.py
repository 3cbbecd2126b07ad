import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest

import oss_spark
from standalone import BIN

pytestmark = pytest.mark.system
TRAIN = "train rows.parquet --label fraud --model m --overwrite"
ON_SPARK = "--master local[*]"


def start(arguments, **variables):
    Path("scratch").mkdir(exist_ok=True)
    environment = os.environ | {"TMPDIR": str(Path("scratch").resolve())} | variables
    return subprocess.Popen(
        [BIN / "oss-spark", *arguments.split()],
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts a background job, as these tests may be, with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def stop(job, how):
    """Returns once the JVM and the workers are gone too."""
    family = psutil.Process(job.pid).children(recursive=True)
    job.send_signal(how)
    rest = job.communicate(timeout=60)[1]
    deadline = time.monotonic() + 30
    for member in family:
        with suppress(psutil.NoSuchProcess):
            while member.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, member.cmdline()
                time.sleep(0.1)
    return rest


@pytest.mark.parametrize("engine", ["", ON_SPARK], ids=["threads", "spark"])
def test_train_survives_signals_at_every_step(rows, fitted, engine):
    fitted.save("m")
    for step, how in [
        ("Starting" if engine else "Reading", signal.SIGTERM),
        ("Profiling", signal.SIGINT),
        ("Cleaning", signal.SIGTERM),
        ("Saving", signal.SIGKILL),
    ]:
        job = start(f"{TRAIN} {engine} --n-rounds {5000 if engine else 10_000}")
        next(line for line in job.stderr if line.startswith(step))
        time.sleep(0.05 if step == "Saving" else 0.7)
        rest = stop(job, how)
        assert job.returncode
        assert oss_spark.load("m").summary == fitted.summary_
        if how != signal.SIGKILL:
            assert rest.endswith("Stopped. Earlier outputs are as they were.\n")
            assert "Traceback" not in rest
            assert sorted(map(str, [*Path().iterdir(), *Path("scratch").iterdir()])) == [
                "m",
                "rows.parquet",
                "scratch",
            ]
    assert (
        start(f"{TRAIN} {engine} --n-rounds 7", TZ="Asia/Tokyo", LC_ALL="tr_TR.UTF-8").wait() == 0
    )
    expected = type(fitted)(n_rounds=7).fit(rows, rows["fraud"]).predict_proba(rows)
    assert (oss_spark.load("m").predict_proba(rows) == expected).all()


@pytest.mark.parametrize("engine", ["", ON_SPARK], ids=["threads", "spark"])
def test_predict_is_killed_while_it_writes(rows, saved, engine):
    pd.concat([rows] * 100).to_parquet("rows.parquet")
    predict = f"predict rows.parquet --model {saved} --output out --overwrite {engine}"
    assert start(f"{predict} --where age=20").wait() == 0
    before = pd.read_parquet("out")
    for how in (signal.SIGTERM, signal.SIGKILL):
        job = start(predict)
        while not [
            name for folder, _, names in os.walk(".") if "staged" in folder for name in names
        ]:
            assert job.poll() is None
            time.sleep(0.01)
        stop(job, how)
        pd.testing.assert_frame_equal(pd.read_parquet("out"), before)
        assert how == signal.SIGKILL or not list(Path().glob(".out*"))
    assert start(predict).wait() == 0
    assert len(pd.read_parquet("out")) == 100 * len(rows)


def test_a_kill_between_the_two_renames_is_undone(rows, fitted, saved):
    fitted.save("m")
    arguments = ["retune", "--model", str(saved), "--goal", "f2", "--output", "m", "--overwrite"]
    die = "import os, sys; sys.addaudithook(lambda e, a: e == 'os.rename' and 'staged' in str(a[0]) and os._exit(9))"
    assert (
        subprocess.call([sys.executable, "-c", f"{die}; import oss_spark.__main__", *arguments])
        == 9
    )
    assert oss_spark.load("m").summary == fitted.summary_
    assert start(" ".join(arguments)).wait() == 0
    assert oss_spark.load("m").summary["goal"] == "f2"


def test_kernels_run_with_nowhere_to_cache_them(rows, saved, fitted):
    program = "import oss_spark, pandas; rows = pandas.read_parquet('rows.parquet'); "
    program += f"print(oss_spark.load({str(saved)!r}).predict(rows).sum())"
    homeless = {"HOME": os.devnull, "NUMBA_CACHE_LOCATOR_CLASSES": "UserWideCacheLocator"}
    assert (
        int(subprocess.check_output([sys.executable, "-c", program], env=homeless))
        == fitted.predict(rows).sum()
    )


def test_too_little_memory_gives_advice(rows, saved):
    rows[:20].assign(blob=[bytes([i]) * 2**25 for i in range(20)]).to_parquet("rows.parquet")
    job = start(
        f"predict rows.parquet --model {saved} --output out {ON_SPARK}", SPARK_DRIVER_MEMORY="512m"
    )
    printed = job.communicate()[1]
    assert "SPARK_DRIVER_MEMORY" in printed.splitlines()[-1]
    assert "Traceback" not in printed
    assert job.returncode == 2


def test_a_terminal_shows_a_bar_and_no_spark_log(rows):
    screen, terminal = pty.openpty()
    job = subprocess.Popen(
        [BIN / "oss-spark", *TRAIN.split(), *ON_SPARK.split()],
        stdout=terminal,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(screen, 2**16):
            shown += chunk
    assert job.wait() == 0
    assert all(
        part in shown.decode() for part in ("━", "Profiling the columns", "Average precision")
    )
    assert b"WARN" not in shown
