"""The numbers of perf's formats.

The kernel's are in Linux's include/uapi/linux/perf_event.h. Those of the perf tool, from record type 64 up and the
features, are in tools/perf/Documentation/perf.data-file-format.txt.
"""

from enum import IntEnum, IntFlag

FIRST_USER_RECORD = 64
"""Records from here up were written by the perf tool, and have no trailer."""


class Record(IntEnum):
    MMAP = 1
    LOST = 2
    COMM = 3
    EXIT = 4
    THROTTLE = 5
    UNTHROTTLE = 6
    FORK = 7
    READ = 8
    SAMPLE = 9
    MMAP2 = 10
    AUX = 11
    ITRACE_START = 12
    LOST_SAMPLES = 13
    SWITCH = 14
    SWITCH_CPU_WIDE = 15
    NAMESPACES = 16
    KSYMBOL = 17
    BPF_EVENT = 18
    CGROUP = 19
    TEXT_POKE = 20
    AUX_OUTPUT_HW_ID = 21
    CALLCHAIN_DEFERRED = 22
    ATTR = 64
    EVENT_TYPE = 65
    TRACING_DATA = 66
    BUILD_ID = 67
    FINISHED_ROUND = 68
    AUXTRACE = 71
    STAT = 76
    EVENT_UPDATE = 78
    FEATURE = 80
    COMPRESSED = 81
    COMPRESSED2 = 83
    SIMPLEPERF_KALLSYMS = 32769
    SIMPLEPERF_SPLIT = 32772
    SIMPLEPERF_SPLIT_END = 32773
    SIMPLEPERF_EVENT_IDS = 32774
    SIMPLEPERF_TRACING_DATA = 32777


KNOWN_RECORDS = frozenset((*Record, *range(FIRST_USER_RECORD, 87), *range(32769, 32779)))


class Sample(IntFlag):
    IP = 1 << 0
    TID = 1 << 1
    TIME = 1 << 2
    ADDR = 1 << 3
    READ = 1 << 4
    CALLCHAIN = 1 << 5
    ID = 1 << 6
    CPU = 1 << 7
    PERIOD = 1 << 8
    STREAM_ID = 1 << 9
    RAW = 1 << 10
    BRANCH_STACK = 1 << 11
    REGS_USER = 1 << 12
    STACK_USER = 1 << 13
    WEIGHT = 1 << 14
    DATA_SRC = 1 << 15
    IDENTIFIER = 1 << 16
    TRANSACTION = 1 << 17
    REGS_INTR = 1 << 18
    PHYS_ADDR = 1 << 19
    AUX = 1 << 20
    CGROUP = 1 << 21
    DATA_PAGE_SIZE = 1 << 22
    CODE_PAGE_SIZE = 1 << 23
    WEIGHT_STRUCT = 1 << 24


class Read(IntFlag):
    TIME_ENABLED = 1 << 0
    TIME_RUNNING = 1 << 1
    ID = 1 << 2
    GROUP = 1 << 3
    LOST = 1 << 4


class Branch(IntFlag):
    CALL_STACK = 1 << 11
    HW_INDEX = 1 << 17
    COUNTERS = 1 << 19


class AttrFlag(IntFlag):
    INHERIT = 1 << 1
    EXCLUDE_USER = 1 << 4
    EXCLUDE_KERNEL = 1 << 5
    EXCLUDE_HYPERVISOR = 1 << 6
    FREQUENCY = 1 << 10
    PRECISE_LOW = 1 << 15
    PRECISE_HIGH = 1 << 16
    SAMPLE_ID_ALL = 1 << 18
    EXCLUDE_HOST = 1 << 19
    EXCLUDE_GUEST = 1 << 20


class Feature(IntEnum):
    TRACING_DATA = 1
    BUILD_ID = 2
    HOSTNAME = 3
    OS_RELEASE = 4
    VERSION = 5
    ARCH = 6
    CPU_COUNTS = 7
    CPU_MODEL = 8
    TOTAL_MEMORY = 10
    COMMAND_LINE = 11
    EVENT_DESCRIPTIONS = 12
    DIRECTORY_FORMAT = 24
    CPU_CAPABILITIES = 28
    CLOCK_DATA = 29


class Mode(IntEnum):
    """The low bits of a record's `misc`."""

    UNKNOWN = 0
    KERNEL = 1
    USER = 2
    HYPERVISOR = 3
    GUEST_KERNEL = 4
    GUEST_USER = 5


MODE_MASK = 7

# What the high bits of `misc` mean depends on the record.
MISC_DATA_MAPPING = MISC_EXEC = MISC_ALREADY_RUNNING = MISC_SWITCH_OUT = 1 << 13
MISC_MAPPING_BUILD_ID = MISC_PREEMPTED = 1 << 14
MISC_BUILD_ID_SIZE = MISC_FILTERED_BY_BPF = 1 << 15

REGISTERS_ABI_SIMD = 4
DEFERRED_USER_FRAMES = 2**64 - 640
