"""The engine for a cluster. Executors import only `shipping`, which needs no pyspark.ml."""
