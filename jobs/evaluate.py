"""spark-submit jobs/evaluate.py takes the arguments of `oss-spark evaluate`."""

import sys

if __name__ == "__main__":
    del sys.path[0]  # or jobs/inspect.py would hide Python's own module
    from oss_spark.cli.main import run

    run("evaluate")
