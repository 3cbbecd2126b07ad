"""spark-submit jobs/train.py takes the arguments of `oss-spark train`."""

from oss_spark.cli.main import run

if __name__ == "__main__":
    run("train")
