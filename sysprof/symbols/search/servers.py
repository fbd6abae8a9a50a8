"""Downloads from debuginfod and Microsoft symbol servers, only when the user asks."""

import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO
from urllib.parse import quote

from sysprof import progress, text
from sysprof.symbols.search.folders import is_file
from sysprof.trace.problems import Problems

SERVER_FAILED = "symbol_server"
SILENCE_LIMIT_S = 90.0
"""The default of DEBUGINFOD_TIMEOUT. A server may have to unpack a large package before it can answer."""
DOWNLOAD_LIMIT_S = 600.0
MAX_DOWNLOAD_BYTES = 8 << 30
MISS_REMEMBERED_S = 600
_FOR_EVER_S = 1e6
_IS_FILE_URL = re.compile("^file://(localhost)?(?=/)", re.IGNORECASE)
_PIECE_BYTES = 1 << 18
_NOT_THERE = (403, 404, 410)  # a store on S3 forbids what it lacks
_MAX_NAME_CHARACTERS = 120
_ELF, _PDB, _PE = b"\x7fELF", b"Microsoft C/C++", b"MZ"


class Servers:
    def __init__(self, asked: bool, problems: Problems) -> None:
        self._asked, self._problems = asked, problems
        self._dead: set[str] = set()
        self._served: set[Path] = set()

    def debuginfod(self, build_id: str, artifact: str) -> Iterator[Path]:
        """`artifact` is `debuginfo` or `executable`."""
        if self._asked:
            urls = os.environ.get("DEBUGINFOD_URLS", "").split()
            steps = ("buildid", build_id, artifact)
            yield from filter(is_file, (_folder_of(url).joinpath(*steps) for url in urls if _IS_FILE_URL.match(url)))
            yield from self._fetch("DEBUGINFOD_URLS", urls, steps, _ELF)

    def symbol_store(self, name: str, key: str) -> Iterator[Path]:
        """A PDB or an image, from the folders and then the servers of _NT_SYMBOL_PATH."""
        if not self._asked or len(name) > _MAX_NAME_CHARACTERS:
            return
        entries = [entry.split("*") for entry in os.environ.get("_NT_SYMBOL_PATH", "").split(";")]
        stores = [store.strip() for entry in entries for store in entry if store.strip()]
        stores = [store for store in stores if store.lower() not in ("srv", "symsrv", "symsrv.dll", "cache")]
        for folder in (Path(store) for store in stores if "://" not in store):
            yield from filter(is_file, (folder / name / key / name, folder / name))
        magic = _PDB if name.lower().endswith(".pdb") else _PE
        yield from self._fetch("_NT_SYMBOL_PATH", stores, (name, key, name), magic)

    def discard(self, path: Path) -> None:
        """Drop a download that turned out to be wrong or damaged, so that it is fetched again another time."""
        if path in self._served:
            with suppress(OSError):
                path.unlink()

    def _fetch(self, variable: str, stores: list[str], steps: tuple[str, ...], magic: bytes) -> Iterator[Path]:
        if not stores and variable not in self._dead:
            self._give_up(variable, f"No symbol server was asked, because {variable} is not set. Set it to a server.")
        cached = cache_folder().joinpath(*steps)
        urls = (store.rstrip("/") for store in stores if re.match("https?://", store, re.IGNORECASE))
        if is_file(cached) or any(self._download(url, steps, cached, magic) for url in urls if url not in self._dead):
            self._served.add(cached)
            yield cached

    def _download(self, server: str, steps: tuple[str, ...], target: Path, magic: bytes) -> bool:
        import hashlib
        import http.client
        import urllib.error
        import urllib.request

        url = "/".join([server, *(quote(step, safe="", errors="replace") for step in steps)])
        miss = cache_folder() / "missing" / hashlib.sha256(url.encode(errors="replace")).hexdigest()
        if is_file(miss) and time.time() - miss.stat().st_mtime < MISS_REMEMBERED_S:
            return False
        stage = f"Downloading {text.printable('/'.join(steps[-2:]))}"
        progress.report(stage)
        try:
            miss.parent.mkdir(0o700, parents=True, exist_ok=True)
            try:
                request = urllib.request.Request(url, headers={"User-Agent": "sysprof"})
                with urllib.request.urlopen(request, timeout=_silence_limit_s(magic)) as response:
                    _save(response, response.length, target, magic, stage)
                return True
            except urllib.error.HTTPError as error:
                error.close()
                if error.code not in _NOT_THERE:
                    raise
                miss.touch()
        except (OSError, ValueError, http.client.HTTPException) as error:
            host = re.sub(r"//[^/]*@", "//", server)
            cause = getattr(error, "reason", None) or error
            self._give_up(server, f"The symbol server {host} failed ({cause}) and was not asked again, so names may "
                          "be missing. Check its address and the network, then open the trace again.")  # fmt: skip
        return False

    def _give_up(self, server: str, message: str) -> None:
        self._dead.add(server)
        self._problems.add(SERVER_FAILED, 1, text.printable(message))


def _folder_of(file_url: str) -> Path:
    from urllib.request import url2pathname

    return Path(url2pathname(_IS_FILE_URL.sub("", file_url)))


def _silence_limit_s(magic: bytes) -> float:
    """As for elfutils' client, a timeout of 0 or less means none."""
    stated = os.environ.get("DEBUGINFOD_TIMEOUT", "").strip() if magic == _ELF else ""
    if not re.fullmatch(r"-?\d+(\.\d*)?", stated):
        return SILENCE_LIMIT_S
    return min(float(stated), _FOR_EVER_S) if float(stated) > 0 else _FOR_EVER_S


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("SYSPROF_SYMBOL_CACHE") or platformdirs.user_cache_path("sysprof") / "symbols")


def _save(response: IO[bytes], size_bytes: int | None, target: Path, magic: bytes, stage: str) -> None:
    """Only a whole file of the expected format enters the cache."""
    deadline = time.monotonic() + DOWNLOAD_LIMIT_S
    with tempfile.TemporaryDirectory(".partial", dir=cache_folder()) as folder:
        partial = Path(folder, "download")
        with partial.open("w+b") as file:
            while piece := response.read1(_PIECE_BYTES):  # type: ignore[attr-defined]
                file.write(piece)
                if time.monotonic() > deadline:
                    raise TimeoutError(f"a download took over {DOWNLOAD_LIMIT_S:.0f} s")
                if max(file.tell(), size_bytes or 0) > MAX_DOWNLOAD_BYTES:
                    raise ValueError(f"a file exceeds {text.size(MAX_DOWNLOAD_BYTES)}")
                progress.report(stage, file.tell() / size_bytes if size_bytes else None)
            if size_bytes is not None and file.tell() != size_bytes:
                raise ValueError("a download broke off")
            file.seek(0)
            if file.read(len(magic)) != magic:
                raise ValueError("it answered with something other than symbols")
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.replace(target)
