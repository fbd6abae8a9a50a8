"""The unified tables, the Trace that serves them, and the saved format."""
