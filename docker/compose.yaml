# A master, two workers and a job. From the project's root, after the README's demo:
#   docker compose -f docker/compose.yaml run --build --rm job
# The model is saved in the volume `data`. No port is published, as Spark asks for no password.
x-node: &node
  build:
    context: ..
    dockerfile: docker/Dockerfile
  volumes:
    - ../demo:/input:ro
    - data:/data

services:
  master:
    <<: *node
    command: spark-class org.apache.spark.deploy.master.Master --host master

  worker:
    <<: *node
    command: >-
      spark-class org.apache.spark.deploy.worker.Worker
      --cores 1 --memory 1g --work-dir /tmp/work spark://master:7077
    depends_on: [master]
    deploy:
      replicas: 2

  job:
    <<: *node
    command: >-
      bash -c 'spark-submit --master spark://master:7077 --conf spark.driver.host="$$(hostname -i)"
      --properties-file /opt/oss_spark/conf/spark-defaults.conf /opt/oss_spark/jobs/train.py
      /input/train.parquet --label cancelled --model /data/model --overwrite'
    depends_on: [worker]

volumes:
  data:
