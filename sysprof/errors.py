"""What sysprof raises."""


class Error(Exception):
    """Any failure of sysprof. The message is one line that names the file, the cause and what to do."""

    __module__ = "sysprof"
