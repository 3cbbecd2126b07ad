"""The jobs, each written once against `engines.dataset.Dataset`.

Spark pickles the functions that they hand to a dataset, so those must not hold the dataset itself.
"""
