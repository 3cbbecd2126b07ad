"""spark-submit jobs/promote.py takes the arguments of `oss-spark promote`."""

from oss_spark.cli.main import run

if __name__ == "__main__":
    run("promote")
