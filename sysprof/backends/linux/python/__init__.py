"""Python frames: py-spy's readings, their ties to samples and waits, and their grafts onto the native stacks."""
