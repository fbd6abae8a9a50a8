"""Turns the kernel's paths into those that users know, and finds the file that a key stood for."""

import numpy as np
import polars as pl

from sysprof.backends.assembly.history import History
from sysprof.backends.windows.payload_store import StoredPayloads
from sysprof.trace.schema import ADDRESS, TEXT

_FROM_NOW_ON = ("FileIO/FileCreate", "FileIO/Name")
_UNTIL_NOW, _RUNDOWN = "FileIO/FileDelete", "FileIO/FileRundown"
_ALWAYS = {"\\??\\": "", "\\device\\mup\\": "\\\\"}
_MOST_PREFIXES = 1024


class Volumes:
    def __init__(self, payloads: StoredPayloads) -> None:
        stated = payloads.fields(("SysConfig/VolumeMapping",), {"NtPath": TEXT, "DosPath": TEXT}).drop_nulls()
        pairs = stated.unique("NtPath", maintain_order=True).head(_MOST_PREFIXES).select("NtPath", "DosPath").rows()
        self._prefixes = _ALWAYS | {nt_path.lower(): dos_path for nt_path, dos_path in pairs if nt_path}
        # Windows 8 and older leave the volume out of an image's load.
        if (windows := self._prefixes.get("\\systemroot\\", ""))[1:3] == ":\\" and windows[3:]:
            self._prefixes.setdefault(windows[2:].lower(), windows)

    def dos_paths(self, paths: pl.Series) -> pl.Series:
        """`\\Device\\HarddiskVolume2\\x` becomes `C:\\x`, where the trace says so."""
        distinct = paths.drop_nulls().unique()
        found, lowered = distinct.clone(), distinct.str.to_lowercase()
        for prefix in sorted(self._prefixes, key=len):
            if (matches := lowered.str.starts_with(prefix)).any():
                found = (self._prefixes[prefix] + distinct.str.slice(len(prefix))).zip_with(matches, found)
        return paths.replace(distinct, found)


class FileNames:
    """The kernel reuses keys. It names one when it makes it, when it drops it, and in a rundown at the end."""

    def __init__(self, payloads: StoredPayloads, volumes: Volumes) -> None:
        schema = {"FileKey": ADDRESS, "FileName": TEXT}
        stated = payloads.fields((*_FROM_NOW_ON, _UNTIL_NOW, _RUNDOWN), schema).drop_nulls().sort("time_ns", "row")
        keys, times_ns = stated["FileKey"].to_numpy().view(np.int64), stated["time_ns"].to_numpy()
        self._names = volumes.dos_paths(stated["FileName"]).append(pl.Series([None], dtype=TEXT))
        self._before = History(keys, times_ns, np.arange(stated.height))
        self._after = History(keys[::-1], -times_ns[::-1], np.arange(stated.height)[::-1])
        self._opens = np.append(stated["event"].is_in(_FROM_NOW_ON).to_numpy(), False)
        self._closes = np.append((stated["event"] == _UNTIL_NOW).to_numpy(), False)

    def at(self, keys: pl.Series, times_ns: pl.Series) -> pl.Series:
        wanted, times = keys.fill_null(0).to_numpy().view(np.int64), times_ns.to_numpy()
        before, after = self._before.at(wanted, times), self._after.at(wanted, -times)
        before[self._closes[before]] = -1
        after[self._opens[after]] = -1
        found = np.where(self._opens[before] | (after < 0), before, after)
        return self._names.gather(np.where(wanted == 0, -1, found)).alias("path")
