"""Program databases: the symbols of Windows binaries."""
