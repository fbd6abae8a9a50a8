"""Recorders, and the way from a recording's native columns to the unified tables."""
