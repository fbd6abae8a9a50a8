"""The perf.data format."""
