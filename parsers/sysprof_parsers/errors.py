"""The one exception that parsers raise."""


class FormatError(Exception):
    """The bytes are not what the format requires. The message is a clause that carries the offending value."""
