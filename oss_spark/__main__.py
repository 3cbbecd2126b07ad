from oss_spark.cli.main import run

run()
