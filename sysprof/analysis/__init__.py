"""Analyses: each takes a Trace, then keywords, and returns a DataFrame."""
