"""spark-submit jobs/evaluate.py takes the arguments of `oss-spark evaluate`."""

from oss_spark.cli.main import run

if __name__ == "__main__":
    run("evaluate")
