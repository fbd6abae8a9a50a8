"""From registers and a copy of the stack to a call chain."""
