"""The algorithms, on NumPy, numba and Arrow. Nothing here knows Spark or scikit-learn."""
