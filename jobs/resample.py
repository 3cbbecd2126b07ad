"""spark-submit jobs/resample.py takes the arguments of `oss-spark resample`."""

from oss_spark.cli.main import run

if __name__ == "__main__":
    run("resample")
