"""The lines that `perf script` prints, as regular expressions that both `re` and polars understand."""

# `perf script` prints whichever fields were asked for, always in one order: comm, pid/tid, [cpu], misc, time of day,
# time, period, event, and then the event's own text or its address. A comm may hold spaces and digits.
_IDS = r"\s*(?:(?P<pid>-?\d{1,9})/)?(?P<tid>-?\d{1,9})"
_CPU = r"(?:\s*\[(?P<cpu>-?\d{1,9})\])?"
_MISC = r"(?:\s+[KUHGgMESp]{1,4})?"
_TIME = r"(?:\s*\d{4}-\d\d-\d\d [\d:.]+)?(?:^\s*|\s+)(?P<seconds>\d{1,10})\.(?P<fraction>\d{1,9}):"
_EVENT = r"\s+(?P<event>\S+):"
_REST = r"(?P<rest>\s.*)?$"
# Only its width tells a period from an id or an address: a space and ten columns, after an id padded by up to four.
_PADDED = "|".join(rf" {{{11 - digits},{15 - digits}}}\d{{{digits}}}" for digits in range(1, 10))
_LONE_PERIOD = rf"(?P<lone_period>{_PADDED}| \d{{10,18}})"
_NAME = r"^\s*(?P<comm>\S.{0,63}?)??"

TIMED_HEADER = (
    rf"{_NAME}(?:(?:^|\s){_IDS})?{_CPU}{_MISC}{_TIME}(?:(?:\s+(?P<period>\d{{1,18}}))?{_EVENT}|{_LONE_PERIOD})?{_REST}"
)
UNTIMED_HEADER = rf"{_NAME}(?:(?:^|\s){_IDS})??{_CPU}{_LONE_PERIOD}?{_EVENT}{_REST}"
BARE_HEADER = rf"{_NAME}(?:(?:^|\s){_IDS})??{_CPU}{_LONE_PERIOD}?(?P<rest>\s\s+[0-9a-f]{{4,16}}(?: .*)?)?\s*$"
"""With neither time nor event, nearly any short line fits."""

FRAME = (
    r"^\s+(?P<address>[0-9a-f]{1,16})(?:\s+(?P<symbol>.*?)(?:\+0x[0-9a-f]+)?)??"
    r"(?:\s+\((?P<path>[/\[].*?|[^\s()]+?)(?:\+0x(?P<module_offset>[0-9a-f]{1,15}))?\))?\s*$"
)
"""`  55d0c0 main+0x1f (/usr/bin/make)`, with or without the symbol, its offset and the path."""
SOURCE_LINE = r"^  (?:(?P<file>\S*):(?P<line>\d{1,9})|\S+\[[0-9a-f]+\])(?P<inlined> \(inlined\))?\s*$"
"""What `-F +srcline` puts under a frame."""
