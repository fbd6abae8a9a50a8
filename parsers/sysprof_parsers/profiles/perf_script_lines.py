"""The lines that `perf script` prints, as regular expressions that both `re` and polars understand."""

# `perf script` prints whichever fields were asked for, always in one order: comm, pid/tid, [cpu], misc, time of day,
# time, period, event, and then the event's own text or its address. A comm may hold spaces and digits.
_COMM = r"^\s*(?P<comm>\S.{0,63}?)??"
_IDS = r"(?:(?:^|\s)\s*(?:(?P<pid>-?[0-9]{1,9})/)?(?P<tid>-?[0-9]{1,9}))"
_CPU = r"(?:\s*\[(?P<cpu>-?[0-9]{1,9})\])"
_MISC = r"(?:\s+[KUHGgMESp]{1,4})"
_TIME_OF_DAY = r"(?:\s*[0-9-]{10} [0-9:.]+)"
_TIME = r"(?:^\s*|\s+)(?P<seconds>[0-9]{1,10})\.(?P<fraction>[0-9]{1,9}):"
_PERIOD = r"(?:\s+(?P<period>[0-9]{1,18}))"
_EVENT = r"\s+(?P<event>\S+):"
_REST = r"(?P<rest>\s.*)"
# Where nothing else does, its width tells a number's meaning. A period takes a space and ten columns, and may follow an
# id that is padded by up to four. An address takes two spaces and sixteen columns.
_PADDED = "|".join(rf" {{{11 - digits},{15 - digits}}}[0-9]{{{digits}}}" for digits in range(1, 10))
_LONE_PERIOD = rf"(?P<lone_period>{_PADDED}| [0-9]{{10,18}})"
_LONE_ADDRESS = r"(?P<rest>  [ 0-9a-f]{12,16}[0-9a-f]{4}(?: .*)?)"

TIMED_HEADER = rf"{_COMM}{_IDS}?{_CPU}?{_MISC}?{_TIME_OF_DAY}?{_TIME}(?:{_PERIOD}?{_EVENT}|{_LONE_PERIOD})?{_REST}?$"
UNTIMED_HEADER = rf"{_COMM}{_IDS}??{_CPU}?{_LONE_PERIOD}?{_EVENT}{_REST}?$"
BARE_HEADER = rf"{_COMM}{_IDS}??{_CPU}?{_LONE_PERIOD}?{_LONE_ADDRESS}?\s*$"
"""With neither time nor event, nearly any short line fits."""

FRAME = (
    r"^\s+(?P<address>[0-9a-f]{1,16})(?:\s+(?P<symbol>.*?)(?:\+0x[0-9a-f]+)?)??"
    r"(?:\s+\((?P<path>[/\[].*?|[^\s()]+?)(?:\+0x(?P<module_offset>[0-9a-f]{1,15}))?\))?\s*$"
)
"""`  55d0c0 main+0x1f (/usr/bin/make)`, with or without the symbol, its offset and the path."""
SOURCE_LINE = r"^  (?:(?P<file>\S*):(?P<line>[0-9]{1,9})|\S+\[[0-9a-f]+\])(?P<inlined> \(inlined\))?\s*$"
"""What `-F +srcline` puts under a frame."""
