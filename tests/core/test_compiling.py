import os
import shutil
import subprocess
import sys
from pathlib import Path

import oss_spark

FORKED = """
import multiprocessing, numpy as np
from oss_spark.core.table.hashing import find_distinct, scramble
words = scramble(np.arange(3, dtype=np.uint64))
def count():
    return len(find_distinct(words)[0])
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(count))
"""


def run(folder, program):
    env = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(
        [sys.executable, "-c", program],
        cwd=folder,
        env=env,
        check=True,
        capture_output=True,
        text=True,
    )


def test_a_forked_process_can_use_a_kernel_that_its_parent_has_not(tmp_path):
    assert run(tmp_path, FORKED).stdout == "3\n"


def test_a_kernel_is_compiled_again_only_when_code_that_it_imports_changes(tmp_path):
    inner = "from oss_spark.core.jit import helper\n@helper\ndef inner():\n    return {}\n"
    outer = "from oss_spark.core.jit import kernel\nfrom a import inner\n@kernel\ndef outer():\n    return inner()\n"
    (tmp_path / "b.py").write_text(outer)
    seen = []
    for value in (1, 1, 2):
        (tmp_path / "a.py").write_text(inner.format(value))
        result = run(tmp_path, "import b; print(b.outer())")
        seen.append((int(result.stdout), "Compiling" in result.stderr))
    assert seen == [(1, True), (1, False), (2, True)]


def test_a_kernel_is_compiled_again_when_a_tuned_number_changes(tmp_path):
    package = tmp_path / "oss_spark"
    shutil.copytree(Path(oss_spark.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    (tmp_path / "a.py").write_text(
        "from oss_spark.core import jit, tuning\n@jit.kernel\ndef read():\n    return tuning.MAX_TASKS\n"
    )
    before = run(tmp_path, "import a; print(a.read())").stdout
    with (package / "core/tuning.py").open("a") as file:
        file.write("MAX_TASKS += 1\n")
    assert int(run(tmp_path, "import a; print(a.read())").stdout) == int(before) + 1


WARMED = """
import scipy.sparse, sys, numba.extending, oss_spark, samples
from oss_spark.sklearn import *
from oss_spark.sklearn import AdaBoostBalanceClassifier as Classifier

def compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith("oss_spark")]
    found = [value for module in modules for value in vars(module).values()]
    kernels = [own for own in filter(numba.extending.is_jitted, found) if own.stats.cache_path]
    return {(own.__name__, str(signature)) for own in kernels for signature in own.signatures}

oss_spark.warm_up()
before = compiled()
logs = samples.payments(3000), samples.claims(6000), samples.card_log(3000)
for rows, options in zip(logs, [{}, {}, {"entity": "card", "label_delay": "1d"}]):
    Classifier(**options).fit(rows, rows["fraud"]).explain(rows)
    Classifier(**options).fit(rows, rows["fraud"]).model_.score_record(rows.iloc[0].to_dict(), [])
X, y = samples.blobs(500, 3)
for sampler in (OneSidedSelection(), CondensedNearestNeighbour(), SMOTE(), RandomOverSampler()):
    sampler.fit_resample(X, y)
Classifier().fit(scipy.sparse.csr_matrix(X * (X > 1)), y).predict(X)
print(sorted({name for name, _ in compiled() - before}))
"""


def test_warming_leaves_nothing_for_a_default_job_to_compile():
    tests = Path(__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", WARMED], cwd=tests, text=True) == "[]\n"
