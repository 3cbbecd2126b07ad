"""spark-submit jobs/retune.py takes the arguments of `oss-spark retune`."""

from oss_spark.cli.main import run

if __name__ == "__main__":
    run("retune")
