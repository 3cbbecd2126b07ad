"""The plan, the map and the reduce, on threads or on Spark's executors."""
