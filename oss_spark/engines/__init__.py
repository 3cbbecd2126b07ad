"""What runs the jobs: Spark, or threads over Arrow. Both implement `dataset.Dataset`.

An engine knows nothing of labels or trees, and a workflow never asks which engine it has.
"""
