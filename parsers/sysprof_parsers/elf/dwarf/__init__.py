"""DWARF 2 to 5 in little-endian ELF files: call frame information, line tables and inlined functions."""
