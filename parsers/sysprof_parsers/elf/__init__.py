"""ELF and DWARF."""
