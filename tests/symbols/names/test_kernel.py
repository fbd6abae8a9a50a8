import lzma

import pytest

import sysprof
from sysprof.symbols.names import kernel
from tests.support.binaries import build, build_id, functions_of, name, run, this_machine

RECORDED, MODULE = 0xFFFFFFFF9A000000, 0xFFFFFFFFC0100000
KERNEL = {
    "kind": "kernel", "path": "[kernel.kallsyms]", "build_id": "cd" * 20, "load_address": RECORDED,
    "anchor_symbol": "_text", "size_bytes": 0x300,
}  # fmt: skip
DRIVER = {"kind": "kernel_module", "path": "/lib/modules/dm-crypt.ko.xz", "load_address": MODULE, "size_bytes": 0x3000}
PLACES = [(0, 0x100), (0, 0x2FF), (0, 0x300), (1, 0x10), (1, 0x90)]
NAMES = ["schedule", "vfs_read", None, "crypt_map", "crypt_end"]


def kallsyms(path, base=RECORDED, module=MODULE, end=0x300):
    lines = [(base, "T _text"), (base + 0x100, "T schedule"), (base + 0x200, "t vfs_read"), (base + end, "T _etext")]
    lines += [
        (base + 0x9000, "D _edata"),
        (module + 0x80, "t crypt_end\t[dm_crypt]"),
        (module, "t crypt_map\t[dm_crypt]"),
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{address if base else 0:016x} {rest}\n" for address, rest in lines))
    return path


@pytest.mark.parametrize("bases", [(RECORDED, MODULE), (0xFFFFFFFF81000000, 0xFFFFFFFFC0A07000)])
def test_a_kallsyms_of_the_same_or_another_boot(tmp_path, bases):
    assert name([KERNEL, DRIVER], PLACES, kallsyms=kallsyms(tmp_path / "list", *bases)).functions == NAMES


def test_the_recordings_own_kallsyms(tmp_path):
    path = kallsyms(tmp_path / "kallsyms")
    assert name([KERNEL, DRIVER], PLACES, folder=tmp_path).functions == NAMES
    assert name([KERNEL, DRIVER], PLACES, embedded_kallsyms=path.read_bytes()).functions == NAMES


def test_addresses_in_no_module_are_named_only_from_the_same_boot(tmp_path):
    assert name(KERNEL, [(None, MODULE)], kallsyms=kallsyms(tmp_path / "same")).functions == ["crypt_map"]
    assert name(KERNEL, [(None, MODULE)], kallsyms=kallsyms(tmp_path / "other", RECORDED + 4096)).functions == [None]


def test_perfs_cache_serves_only_the_kernel_with_its_build_id(tmp_path, monkeypatch):
    monkeypatch.setenv("PERF_BUILDID_DIR", str(tmp_path))
    kallsyms(tmp_path / ".build-id/cd" / ("cd" * 19) / "kallsyms")
    assert name([KERNEL, DRIVER], PLACES).functions == NAMES
    assert name(KERNEL | {"build_id": "ef" * 20}, [0x100]).functions == [None]


@pytest.mark.parametrize("difference", [{"base": RECORDED + 8}, {"end": 0x400}])
def test_a_kallsyms_of_another_kernel_is_refused(tmp_path, difference):
    named = name(KERNEL, [0x100], kallsyms=kallsyms(tmp_path / "list", **difference))
    assert named.functions == [None]
    assert "of another kernel" in named.message()


@pytest.fixture
def running(tmp_path, monkeypatch):
    path = kallsyms(tmp_path.resolve() / "running", 0xFFFFFFFF81000000)
    monkeypatch.setattr(kernel, "RUNNING_KALLSYMS", path)
    monkeypatch.setattr("sysprof.symbols.search.same_machine.running_build_id", lambda: "cd" * 20)
    return path


def test_the_running_kernel_serves_only_its_own_traces(running):
    assert name(KERNEL, [0x100]).functions == ["schedule"]
    for other, given in [
        ({"build_id": "ef" * 20}, None),
        ({"build_id": "ef" * 20}, running),
        ({"build_id": None}, None),
    ]:
        assert name(KERNEL | other, [0x100], kallsyms=given).functions == [None]
    assert name(KERNEL | {"build_id": "ef" * 20}, [0x100], info=this_machine()).functions == [None]


def test_a_long_trace_reads_the_running_kernels_list_ahead(running):
    assert name(KERNEL, [0x100], info=this_machine(records=10**7)).functions == ["schedule"]


def test_hidden_addresses_are_explained(running):
    kallsyms(running, base=0)
    assert "kptr_restrict" in name(KERNEL, [0x100]).message()
    with pytest.raises(sysprof.Error, match="all its addresses are zero"):
        name(KERNEL, [0x100], kallsyms=running)


def test_a_file_that_is_no_kallsyms_is_refused_at_once(tmp_path):
    (tmp_path / "notes").write_text("hello\n")
    with pytest.raises(sysprof.Error, match=r"Cannot use .*notes as kallsyms"):
        name(KERNEL, [], kallsyms=tmp_path / "notes")


def test_vmlinux_is_relocated_by_the_anchor(tmp_path):
    image = build(tmp_path / "vmlinux", "-no-pie")
    functions = functions_of(image)
    module = KERNEL | {"build_id": build_id(image), "anchor_symbol": "exported_one"}
    offset = functions["main"][0] - functions["exported_one"][0]
    assert name(module, [offset], symbols=[tmp_path]).functions == ["main"]


def test_a_packed_module_is_laid_out_as_the_kernel_does(tmp_path):
    source = r"""__asm__(
        ".text\n.type hot,@function\nhot: .skip 10\n.size hot,10\n"
        ".section .init.text,\"ax\"\n.type start,@function\nstart: .skip 100\n.size start,100\n"
        ".section .text.unlikely,\"ax\"\n.balign 32\n.type cold,@function\ncold: .skip 4\n.size cold,4\n");"""
    build(tmp_path / "driver.o", "-c", source=source)
    run("ld", "-r", "--build-id", tmp_path / "driver.o", "-o", tmp_path / "driver")
    module = DRIVER | {"build_id": build_id(tmp_path / "driver")}
    (tmp_path / "dm-crypt.ko.xz").write_bytes(lzma.compress((tmp_path / "driver").read_bytes()))
    for known in module, DRIVER | {"path": "[dm_crypt]"}:
        named = name(known, [9, 10, 32, 36], symbols=[tmp_path / "dm-crypt.ko.xz"])
        assert named.functions == ["hot", None, "cold", None]
