"""The samplers, on threads or on Spark's executors."""
