"""A trained model: its probabilities, threshold, figures, reasons and saved form."""
