"""spark-submit jobs/inspect_model.py takes the arguments of `oss-spark inspect`."""

from oss_spark.cli.main import run

if __name__ == "__main__":
    run("inspect")
