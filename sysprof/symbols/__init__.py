"""From a module and an offset to a function, a file and a line."""
