"""Distances between rows, and what rests on them: one-sided selection and SMOTE."""
