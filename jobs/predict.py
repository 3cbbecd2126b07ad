"""spark-submit jobs/predict.py takes the arguments of `oss-spark predict`."""

from oss_spark.cli.main import run

if __name__ == "__main__":
    run("predict")
