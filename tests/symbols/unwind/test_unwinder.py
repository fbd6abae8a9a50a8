"""The unwinder beside libgcc's, at every instruction of a workload."""

import copy
import random
import shutil
import subprocess
from functools import cache

import numpy as np
import pytest

from sysprof_parsers.elf.file import ElfFile
from tests.support.needs import need_program
from tests.support.snapshots import JIT_PID, PROGRAMS, Snapshots, build

BUILDS = {
    "bfd": ("gcc", "-fomit-frame-pointer"),
    "lld": ("gcc", "-fomit-frame-pointer", "-fuse-ld=lld"),
    "lld-ibt": ("gcc", "-fcf-protection", "-fuse-ld=lld", "-Wl,-z,force-ibt,--no-warn-mismatch", "-w"),
    "clang-no-pie": ("clang", "-no-pie"),
    "frame-pointers": ("gcc", "-fno-omit-frame-pointer"),
    "aarch64": ("aarch64-linux-gnu-gcc",),
    "aarch64-signed": ("aarch64-linux-gnu-gcc", "-mbranch-protection=standard", "-fomit-frame-pointer"),
}


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    @cache
    def built(name):
        compiler, *flags = BUILDS[name]
        binary = tmp_path_factory.mktemp("snapshots") / name
        return build(binary, compiler, PROGRAMS / "snapshots.c", "-O2", "-Wl,-z,lazy,--build-id", *flags)

    @cache
    def taken(name, mode):
        return Snapshots(built(name), mode, "aarch64" if name.startswith("aarch64") else "x86_64")

    return lambda name, mode="native": copy.deepcopy(taken(name, mode))


def assert_whole_and_as_libgcc(taken):
    stacks = taken.unwind()
    outermost = max(taken.libgcc, key=len)[-4:]
    assert len(stacks) >= 300
    assert [hex(stack.addresses[0]) for stack in stacks if stack.truncated or stack.addresses[-4:] != outermost] == []
    compared = [
        (stack.addresses, truth) for stack, truth in zip(stacks, taken.libgcc, strict=True) if truth[-4:] == outermost
    ]
    assert len(compared) > 0.9 * len(stacks)
    assert [ours for ours, _ in compared] == [truth for _, truth in compared]
    assert taken.problems == {}
    return stacks


@pytest.mark.parametrize("name", BUILDS)
def test_every_instruction_unwinds_as_in_libgcc(snapshots, name):
    assert_whole_and_as_libgcc(snapshots(name))


@pytest.mark.parametrize("name", ["bfd", "lld", "lld-ibt"])
def test_plt_entries_and_the_vdso_have_their_callers(snapshots, name):
    taken = snapshots(name)
    stacks = taken.unwind()
    plt = ElfFile(taken.binary).section(".plt")
    places = {(0, offset) for offset in range(plt.offset, plt.offset + plt.size)}
    in_plt = [stack for stack in stacks if taken.place_of(stack.addresses[0]) in places]
    assert len(in_plt) > 15
    assert {taken.functions_of(stack)[1].split(".")[0] for stack in in_plt} == {"work", "realigned"}
    assert any(taken.modules[taken.place_of(leaf)[0]]["kind"] == "vdso" for leaf in taken.leaves)


@pytest.mark.parametrize("name", ["bfd", "aarch64"])
def test_a_signal_frame_leads_to_the_exact_interrupted_address(snapshots, name):
    taken = snapshots(name, "signal")
    stack = assert_whole_and_as_libgcc(taken)[0]
    functions = taken.functions_of(stack)
    handler = functions.index("on_signal")
    assert [depth for depth, exact in enumerate(stack.exact) if exact] == [0, handler + 1, handler + 2]
    assert "run_signal" in functions[handler:]


@pytest.mark.parametrize("name", ["bfd", "frame-pointers", "aarch64"])
def test_jit_code_with_a_frame_pointer_is_crossed(snapshots, name):
    taken = snapshots(name, "jit")
    stacks = taken.unwind()
    # For two instructions at the end of `realigned`, gcc's rule for %rbp is wrong.
    assert sum(stack.truncated for stack in stacks) <= 2
    assert taken.functions_of(stacks[50])[-7:-3] == ["observed", None, "run_jit", "main"]


@pytest.mark.parametrize("name", ["bfd", "frame-pointers", "aarch64"])
def test_jit_code_without_one_ends_the_stack_instead_of_skipping_its_caller(snapshots, name):
    taken = snapshots(name, "jit-frameless")
    stacks = taken.unwind()
    assert all(stack.truncated for stack in stacks)
    assert {taken.modules[taken.place_of(stack.addresses[-1])[0]]["kind"] for stack in stacks} == {"anonymous"}
    assert "PreserveFramePointer" in taken.problems["unwinding_stopped"]


@pytest.mark.parametrize("name", ["bfd", "aarch64"])
def test_pythons_trampolines_are_crossed(snapshots, name):
    taken = snapshots(name, "jit-python")
    start, size_bytes, _ = taken.mappings[0]
    (taken.binary.parent / f"perf-{JIT_PID}.map").write_text(f"{start:x} {size_bytes:x} py::f:a.py\n")
    stacks = taken.unwind()
    (taken.binary.parent / f"perf-{JIT_PID}.map").unlink()
    assert not any(stack.truncated for stack in stacks)
    assert taken.functions_of(stacks[50])[-5:-3] == ["run_jit", "main"]


def test_a_short_copy_gives_the_inner_frames_and_is_marked(snapshots):
    taken = snapshots("bfd")
    whole = taken.unwind()
    taken.sizes = np.minimum(taken.sizes, np.arange(len(whole)) % 150)
    for short, stack in zip(taken.unwind(), whole, strict=True):
        assert short.truncated
        assert short.addresses == stack.addresses[: max(len(short.addresses), 1)]
    assert "149 B" in taken.problems["short_stack_copies"]


def test_a_missing_binary_ends_the_stack_even_where_frame_pointers_would_go_on(snapshots):
    taken = snapshots("frame-pointers")
    taken.modules[0] |= {"build_id": "ab" * 20}
    stacks = taken.unwind()
    assert all(stack.truncated for stack in stacks)
    assert all([taken.place_of(address)[0] for address in stack.addresses].count(0) == 1 for stack in stacks)
    assert "frame-pointers: the recorded build of it is not at hand" in taken.problems["unwinding_stopped"]


def test_debug_frame_in_a_separate_file_serves_where_eh_frame_is_left_out(tmp_path):
    flags = "-O2", "-g", "-gz", "-fno-asynchronous-unwind-tables", "-Wl,--build-id"
    source = tmp_path / "snapshots.c"
    source.write_text('__asm__(".cfi_sections .debug_frame");\n' + (PROGRAMS / "snapshots.c").read_text())
    binary, objcopy = build(tmp_path / "program", "gcc", source, *flags), need_program("objcopy")
    subprocess.run([objcopy, "--only-keep-debug", binary, tmp_path / "program.debug"], check=True)
    subprocess.run([objcopy, "--strip-all", binary], check=True)
    taken = Snapshots(binary, "native")
    stacks = taken.unwind()
    assert not any(stack.truncated for stack in stacks)
    assert taken.functions_of(stacks[-1])[-6:-3] == ["observed", "run_native", "main"]
    (tmp_path / "program.debug").unlink()
    assert all(stack.truncated for stack in taken.unwind())


def test_a_binary_without_section_headers_is_unwound(snapshots, tmp_path):
    taken = snapshots("bfd")
    expected = taken.unwind()
    subprocess.run([need_program("llvm-objcopy"), "--strip-sections", taken.binary, tmp_path / "bare"], check=True)
    taken.binary, taken.modules[0]["path"] = tmp_path / "bare", str(tmp_path / "bare")
    assert taken.unwind() == expected


@pytest.mark.parametrize(("arch", "mask"), [("i686", 0xFF0FFF), ("sparc", 0xFF0FFF), ("x86_64", 0x17F)])
def test_what_cannot_be_unwound_keeps_its_leaf(snapshots, arch, mask):
    taken = snapshots("bfd")
    taken.arch, taken.mask = arch, mask
    taken.registers = taken.registers if mask >> 7 & 1 else taken.registers[:, [*range(7), 8]]
    stacks = taken.unwind()
    assert all(stack.truncated for stack in stacks)
    assert [stack.addresses for stack in stacks] == [[] if arch == "sparc" else [leaf] for leaf in taken.leaves]
    assert arch in taken.problems["not_unwound"]


@pytest.mark.parametrize("name", ["lld", "aarch64"])
def test_scrambled_stacks_and_registers_end(snapshots, name):
    taken, generator = snapshots(name, "signal"), np.random.default_rng(7)
    words = taken.data.view(np.uint64)
    plausible = np.concatenate([words[words > 4096], taken.registers.ravel(), np.array([2**63, 2**64 - 1], np.uint64)])
    for values in (words, taken.registers.reshape(-1)):
        places = generator.integers(len(values), size=len(values) // 4)
        values[places] = generator.choice(plausible, len(places))
    taken.starts[::50], taken.sizes[::70] = -5, 2**62
    assert sum(stack.truncated for stack in taken.unwind()) > len(taken.sizes) / 2


def test_a_damaged_binary_costs_only_the_frames_above_it(snapshots, tmp_path):
    taken, generator = snapshots("bfd"), random.Random(7)
    taken.registers, taken.starts, taken.sizes = (rows[::40] for rows in (taken.registers, taken.starts, taken.sizes))
    whole, intact, elf = taken.unwind(), taken.binary.read_bytes(), ElfFile(taken.binary)
    parts = [(section.offset, section.size) for section in map(elf.section, (".eh_frame", ".eh_frame", ".plt"))]
    parts += [(24, 64 + 56 * len(elf.segments)), (len(intact) - 64 * len(elf.sections), 64 * len(elf.sections))]
    taken.binary = shutil.copy(taken.binary, tmp_path / "damaged")
    taken.modules = [{**taken.modules[0], "path": str(taken.binary)}, *taken.modules[1:]]
    changed = 0
    for _ in range(40):
        content, (start, size_bytes) = bytearray(intact), generator.choice(parts)
        for _ in range(generator.choice((1, 4, 30))):
            content[start + generator.randrange(size_bytes)] = generator.choice(
                (0, 0xFF, 0x80, generator.randrange(256))
            )
        taken.binary.write_bytes(content)
        for stack, truth in zip(taken.unwind(), whole, strict=True):
            reach = 1 + [taken.place_of(address)[0] for address in truth.addresses].index(0)
            assert stack.addresses[:reach] == truth.addresses[:reach]
            changed += stack != truth
    assert changed
