"""The engine for one machine: threads over Arrow batches, with no JVM."""
