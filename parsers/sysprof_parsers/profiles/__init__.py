"""Profiles that other tools wrote: the text of `perf script`, folded stacks and pprof."""
