"""Linux: perf and perf.data."""
