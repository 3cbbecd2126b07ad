"""The commands: arguments, Spark sessions, and reading and writing files."""
