"""One module for each command. Its `run` takes the options, and returns what `--json` prints."""
