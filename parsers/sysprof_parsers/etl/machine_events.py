"""The layouts of the events that describe the machine: the kernel's own, and those that merging a trace adds."""

from typing import TYPE_CHECKING

import construct as c

from sysprof_parsers.etl.values import FILETIME, GUID, I64, NARROW, U8, U16, U32, U64, WIDE, Layout, Repeat, wide

if TYPE_CHECKING:
    from sysprof_parsers.etl.kernel_events import Events

IMAGE_ID = "b3e675d7-2554-4f18-830b-2762732560de"
SYSTEM_CONFIG = "9b79ee91-b5fd-41c0-a243-4248e266e9d0"
METADATA = "bbccf6c1-6cd1-48c4-80ff-839482e37671"


def _all(kind: Layout, names: str) -> tuple[Layout, ...]:
    return tuple(name / kind for name in names.split())


def configuration(version: int, pointer: Layout) -> "Events":
    cpu = (
        *_all(U32, "MHz NumberOfProcessors MemSize PageSize AllocationGranularity"), "ComputerName" / wide(256),
        "DomainName" / wide(134), "HyperThreadingFlag" / pointer,
        *(("HighestUserAddress" / pointer, "ProcessorArchitecture" / U16) if version >= 3 else ()),
    )  # fmt: skip
    device = _all(WIDE, "DeviceID DeviceDescription FriendlyName PdoName")
    if version >= 4:
        device = (
            "ClassGuid" / GUID, *_all(U32, "UpperFiltersCount LowerFiltersCount"),
            *_all(U32, "DevStatus DevProblem" if version >= 5 else ""), *device, "ServiceName" / WIDE,
            "UpperFilters" / Repeat(WIDE, "UpperFiltersCount"), "LowerFilters" / Repeat(WIDE, "LowerFiltersCount"),
        )  # fmt: skip
    else:
        device = (c.Padding(12), *device)
    return {
        10: ("CPU", cpu),
        11: ("PhyDisk", (
            *_all(U32, "DiskNumber BytesPerSector SectorsPerTrack TracksPerCylinder"), "Cylinders" / I64,
            *_all(U32, "SCSIPort SCSIPath SCSITarget SCSILun"), "Manufacturer" / wide(256), "PartitionCount" / U32,
            "WriteCacheEnabled" / U8, c.Padding(1), "BootDriveLetter" / wide(3), "Spare" / wide(2),
        )),
        12: ("LogDisk", (
            *_all(I64, "StartOffset PartitionSize"), *_all(U32, "DiskNumber Size DriveType"),
            "DriveLetterString" / wide(4), c.Padding(4), *_all(U32, "PartitionNumber SectorsPerCluster BytesPerSector"),
            c.Padding(4), *_all(I64, "NumberOfFreeClusters TotalNumberOfClusters"), "FileSystem" / wide(16),
            "VolumeExt" / U32,
        )),
        13: ("NIC", (
            "PhysicalAddr" / U64, *_all(U32, "PhysicalAddrLen Ipv4Index Ipv6Index"),
            *_all(WIDE, "NICDescription IpAddresses DnsServerAddresses"),
        )),
        14: ("Video", (
            *_all(U32, "MemorySize XResolution YResolution BitsPerPixel VRefresh"),
            *_all(wide(256), "ChipType DACType AdapterString BiosString DeviceID"), "StateFlags" / U32,
        )),
        15: ("Services", (
            *_all(U32, "ProcessID ServiceState SubProcessTag"),
            *_all(WIDE, "ServiceName DisplayName ProcessName LoadOrderGroup SvchostGroup"),
        ) if version >= 3 else None),
        16: ("Power", _all(U8, "S1 S2 S3 S4 S5")),
        17: ("Network", _all(U32, "TcbTablePartitions MaxHashTableSize MaxUserPort TcpTimedWaitDelay")),
        21: ("IRQ", (
            "IRQAffinity" / U64, *(("IRQGroup" / U16, c.Padding(2)) if version >= 3 else ()),
            *_all(U32, "IRQNum DeviceDescriptionLen"), "DeviceDescription" / WIDE,
        )),
        22: ("PnP", device),
        23: ("IDEChannel", (
            *_all(U32, "TargetID DeviceType DeviceTimingMode LocationInformationLen"), "LocationInformation" / WIDE,
        )),
        25: ("Platform", _all(WIDE, "SystemManufacturer SystemProductName BiosDate BiosVersion")),
    }  # fmt: skip


def added_by_merging(provider: str, pointer: Layout) -> "tuple[str, Events] | None":
    if provider == IMAGE_ID:
        pdb = ("ImageBase" / pointer, "ProcessID" / U32, "GuidSig" / GUID, "Age" / U32, "PDBFileName" / NARROW)
        return "ImageID", {
            0: ("Info", (
                "ImageBase" / pointer, "ImageSize" / U32, c.Padding(pointer.sizeof() - 4),
                *_all(U32, "ProcessID TimeDateStamp"), "OriginalFileName" / WIDE,
            )),
            32: ("None", ("ImageBase" / pointer, "ProcessID" / U32)),
            36: ("DbgID_RSDS", pdb),
            37: ("DbgID_ILRSDS", pdb),
            64: ("FileVersion", (
                *_all(U32, "ImageSize TimeDateStamp"),
                *_all(WIDE, "OrigFileName FileDescription FileVersion BinFileVersion VerLanguage ProductName"),
                *_all(WIDE, "CompanyName ProductVersion FileId ProgramId"),
            )),
        }  # fmt: skip
    if provider == SYSTEM_CONFIG:
        return "SysConfig", {
            32: ("BuildInfo", ("InstallDate" / FILETIME, *_all(WIDE, "BuildLab ProductName"))),
            33: ("SystemPaths", _all(WIDE, "SystemDirectory SystemWindowsDirectory")),
            34: ("UnknownVolume", ("Value" / WIDE,)),
            35: ("VolumeMapping", _all(WIDE, "NtPath DosPath")),
        }
    return ("MetaData", {32: ("EventInfo", None), 33: ("EventMapInfo", None)}) if provider == METADATA else None
