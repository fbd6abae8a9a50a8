"""The layouts of the events that describe the machine: the kernel's own, and those that merging a trace adds."""

import construct as c

from sysprof_parsers.etl.declarations import Events, each, only_if
from sysprof_parsers.etl.values import FILETIME, GUID, I64, NARROW, U8, U16, U32, U64, WIDE, Layout, Repeat, wide

IMAGE_ID = "b3e675d7-2554-4f18-830b-2762732560de"
SYSTEM_CONFIG = "9b79ee91-b5fd-41c0-a243-4248e266e9d0"
METADATA = "bbccf6c1-6cd1-48c4-80ff-839482e37671"


def configuration(version: int, pointer: Layout) -> Events:
    cpu = (
        *each(U32, "MHz NumberOfProcessors MemSize PageSize AllocationGranularity"), "ComputerName" / wide(256),
        "DomainName" / wide(134), "HyperThreadingFlag" / pointer,
        *only_if(version >= 3, "HighestUserAddress" / pointer, "ProcessorArchitecture" / U16),
    )  # fmt: skip
    device = each(WIDE, "DeviceID DeviceDescription FriendlyName PdoName")
    if version >= 4:
        device = (
            "ClassGuid" / GUID, *each(U32, "UpperFiltersCount LowerFiltersCount"),
            *only_if(version >= 5, *each(U32, "DevStatus DevProblem")), *device, "ServiceName" / WIDE,
            "UpperFilters" / Repeat(WIDE, "UpperFiltersCount"), "LowerFilters" / Repeat(WIDE, "LowerFiltersCount"),
        )  # fmt: skip
    else:
        device = (c.Padding(12), *device)
    return {
        10: ("CPU", cpu),
        11: ("PhyDisk", (
            *each(U32, "DiskNumber BytesPerSector SectorsPerTrack TracksPerCylinder"), "Cylinders" / I64,
            *each(U32, "SCSIPort SCSIPath SCSITarget SCSILun"), "Manufacturer" / wide(256), "PartitionCount" / U32,
            "WriteCacheEnabled" / U8, c.Padding(1), "BootDriveLetter" / wide(3), "Spare" / wide(2),
        )),
        12: ("LogDisk", (
            *each(I64, "StartOffset PartitionSize"), *each(U32, "DiskNumber Size DriveType"),
            "DriveLetterString" / wide(4), c.Padding(4), *each(U32, "PartitionNumber SectorsPerCluster BytesPerSector"),
            c.Padding(4), *each(I64, "NumberOfFreeClusters TotalNumberOfClusters"), "FileSystem" / wide(16),
            "VolumeExt" / U32,
        )),
        13: ("NIC", (
            "PhysicalAddr" / U64, *each(U32, "PhysicalAddrLen Ipv4Index Ipv6Index"),
            *each(WIDE, "NICDescription IpAddresses DnsServerAddresses"),
        )),
        14: ("Video", (
            *each(U32, "MemorySize XResolution YResolution BitsPerPixel VRefresh"),
            *each(wide(256), "ChipType DACType AdapterString BiosString DeviceID"), "StateFlags" / U32,
        )),
        15: ("Services", (
            *each(U32, "ProcessID ServiceState SubProcessTag"),
            *each(WIDE, "ServiceName DisplayName ProcessName LoadOrderGroup SvchostGroup"),
        ) if version >= 3 else None),
        16: ("Power", each(U8, "S1 S2 S3 S4 S5")),
        17: ("Network", each(U32, "TcbTablePartitions MaxHashTableSize MaxUserPort TcpTimedWaitDelay")),
        21: ("IRQ", (
            "IRQAffinity" / U64, *only_if(version >= 3, "IRQGroup" / U16, c.Padding(2)),
            *each(U32, "IRQNum DeviceDescriptionLen"), "DeviceDescription" / WIDE,
        )),
        22: ("PnP", device),
        23: ("IDEChannel", (
            *each(U32, "TargetID DeviceType DeviceTimingMode LocationInformationLen"), "LocationInformation" / WIDE,
        )),
        25: ("Platform", each(WIDE, "SystemManufacturer SystemProductName BiosDate BiosVersion")),
    }  # fmt: skip


def added_by_merging(provider: str, pointer: Layout) -> tuple[str, Events] | None:
    if provider == IMAGE_ID:
        pdb = ("ImageBase" / pointer, "ProcessID" / U32, "GuidSig" / GUID, "Age" / U32, "PDBFileName" / NARROW)
        return "ImageID", {
            0: ("Info", (
                "ImageBase" / pointer, "ImageSize" / U32, c.Padding(pointer.sizeof() - 4),
                *each(U32, "ProcessID TimeDateStamp"), "OriginalFileName" / WIDE,
            )),
            32: ("None", ("ImageBase" / pointer, "ProcessID" / U32)),
            36: ("DbgID_RSDS", pdb),
            37: ("DbgID_ILRSDS", pdb),
            64: ("FileVersion", (
                *each(U32, "ImageSize TimeDateStamp"),
                *each(WIDE, "OrigFileName FileDescription FileVersion BinFileVersion VerLanguage ProductName"),
                *each(WIDE, "CompanyName ProductVersion FileId ProgramId"),
            )),
        }  # fmt: skip
    if provider == SYSTEM_CONFIG:
        return "SysConfig", {
            32: ("BuildInfo", ("InstallDate" / FILETIME, *each(WIDE, "BuildLab ProductName"))),
            33: ("SystemPaths", each(WIDE, "SystemDirectory SystemWindowsDirectory")),
            34: ("UnknownVolume", ("Value" / WIDE,)),
            35: ("VolumeMapping", each(WIDE, "NtPath DosPath")),
        }
    return ("MetaData", {32: ("EventInfo", None), 33: ("EventMapInfo", None)}) if provider == METADATA else None
