"""What the kernel's events mean to sysprof, by name."""

TIMER_SAMPLE, COUNTER_SAMPLE = "PerfInfo/Sample", "PerfInfo/PMCSample"
SWITCH, COMPACT_SWITCH, WAKEUP = "Thread/CSwitch", "Thread/CompactCSwitch", "Thread/ReadyThread"
SWITCHES = (SWITCH, COMPACT_SWITCH)
THREAD_RUNDOWN = "Thread/DCStop"
HARD_FAULT, UNTIMED_HARD_FAULT = "Memory/HardFault", "Memory/HardPageFault"
SOFT_FAULTS = ("Memory/TransitionFault", "Memory/DemandZeroFault", "Memory/CopyOnWrite", "Memory/GuardPageFault")
FAULTS = (HARD_FAULT, UNTIMED_HARD_FAULT, *SOFT_FAULTS)
INTERRUPTS = {"PerfInfo/ISR": "isr", "PerfInfo/DPC": "dpc", "PerfInfo/TimerDPC": "dpc", "PerfInfo/ThreadedDPC": "dpc"}

DISK_STARTS = {"DiskIO/ReadInit": "read", "DiskIO/WriteInit": "write", "DiskIO/FlushInit": "flush"}
DISK_ENDS = {"DiskIO/Read": "read", "DiskIO/Write": "write", "DiskIO/FlushBuffers": "flush"}
FILE_OPERATIONS = {
    "FileIO/Create": "open", "FileIO/Read": "read", "FileIO/Write": "write", "FileIO/Flush": "sync",
    "FileIO/Cleanup": "cleanup", "FileIO/Close": "close", "FileIO/Delete": "delete", "FileIO/Rename": "rename",
    "FileIO/SetInfo": "set_info", "FileIO/QueryInfo": "query_info", "FileIO/DirEnum": "list",
    "FileIO/DirNotify": "watch", "FileIO/FSControl": "control",
}  # fmt: skip
FILE_OPERATION_END = "FileIO/OperationEnd"

KIND_OF_EVENT = {
    **dict.fromkeys((TIMER_SAMPLE, COUNTER_SAMPLE), "sample"),
    **dict.fromkeys(SWITCHES, "switch"),
    WAKEUP: "wakeup",
    **dict.fromkeys((*DISK_STARTS, *DISK_ENDS), "disk_io"),
    **dict.fromkeys((*FILE_OPERATIONS, FILE_OPERATION_END), "file_io"),
    **dict.fromkeys(FAULTS, "page_fault"),
    "Process/Start": "process_start",
    "Process/Stop": "process_exit",
    "Thread/Start": "thread_start",
    "Thread/Stop": "thread_exit",
}

# In a sample's Flags: it interrupted a DPC, or an interrupt's service routine.
IN_DPC, IN_ISR = 1, 2
