"""The user's rows as Arrow batches: their columns, labels and hashes."""
