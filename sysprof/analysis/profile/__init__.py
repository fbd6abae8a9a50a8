"""Stacks, functions and flame graphs."""
