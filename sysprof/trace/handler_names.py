"""Names in `interrupts` that mean something to sysprof."""

SAMPLING_HANDLER = "[sampling]"
"""The interrupt that takes the profile's samples. Its time is a cost of recording, and no fault of the machine."""
