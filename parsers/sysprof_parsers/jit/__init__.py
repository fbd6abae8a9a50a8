"""What JIT compilers write for profilers."""
