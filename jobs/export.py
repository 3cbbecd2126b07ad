"""spark-submit jobs/export.py takes the arguments of `oss-spark export`."""

from oss_spark.cli.main import run

if __name__ == "__main__":
    run("export")
