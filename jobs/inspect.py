"""spark-submit jobs/inspect.py takes the arguments of `oss-spark inspect`."""

from oss_spark.cli.main import run

if __name__ == "__main__":
    run("inspect")
