"""Python frames: py-spy's `readings`, their `ties` to samples and waits, and `grafts` onto the native stacks."""
