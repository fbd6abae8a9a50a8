"""Readers of file formats. Private: nothing here is part of sysprof's public interface."""
