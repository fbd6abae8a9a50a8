"""The tables that every Go program carries for its own runtime, stripped or not."""
