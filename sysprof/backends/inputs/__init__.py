"""From a path to the reader of its format."""
