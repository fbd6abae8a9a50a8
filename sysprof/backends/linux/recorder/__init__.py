"""Records with perf, and notes beside perf.data what it lacks. `notes` reads those back on any system."""
