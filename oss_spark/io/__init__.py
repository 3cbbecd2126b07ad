"""Finding files, reading them as datasets, and publishing outputs whole or not at all."""
