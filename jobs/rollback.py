"""spark-submit jobs/rollback.py takes the arguments of `oss-spark rollback`."""

from oss_spark.cli.main import run

if __name__ == "__main__":
    run("rollback")
