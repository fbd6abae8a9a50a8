"""Runs the machine code that numba made, in later processes without numba. Use it through `compiled`."""
