"""What pickle, joblib and skops keep of a scikit-learn estimator."""


class SavedAsModelFormat:
    """Decides a fitted estimator's saved state."""
