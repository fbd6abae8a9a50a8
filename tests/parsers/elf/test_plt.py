import re

import numpy as np
import pytest

from sysprof_parsers.elf import layouts
from sysprof_parsers.elf.file import ElfFile
from sysprof_parsers.elf.plt import plt_table
from sysprof_parsers.elf.symbols import function_table, read_symbols
from tests.support.binaries import build, run

BARE = ("-shared", "-fPIC", "-nostdlib")
AARCH64 = "aarch64-linux-gnu-gcc"


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("cc", ("-fuse-ld=bfd",)),
        ("cc", ("-fuse-ld=lld",)),
        ("cc", ("-fcf-protection", "-Wl,-z,ibtplt,-z,now")),
        ("cc", ("-m32", *BARE)),
        (AARCH64, BARE),
        (AARCH64, ("-mbranch-protection=standard", "-Wl,-z,pac-plt", *BARE)),
    ],
)
def test_stubs_have_the_names_that_objdump_gives(tmp_path, compiler, flags):
    binary = build(tmp_path / "program", *flags, compiler=compiler)
    listing = run("llvm-objdump" if compiler == AARCH64 else "objdump", "-d", binary)
    stubs = {int(address, 16): name for address, name in re.findall(r"^(\w+) <(\w+@plt)>:", listing, re.MULTILINE)}
    assert {"puts@plt", "atoi@plt"} <= set(stubs.values())
    table = plt_table(ElfFile(binary), function_table([], np.zeros(0)))
    for within in (0, 5):
        assert table.look_up(np.array(list(stubs)) + within).per_address() == list(stubs.values())


def test_a_stub_for_an_indirect_function_takes_its_name(tmp_path):
    source = """
    static int plain(void) { return 1; }
    static void *pick(void) { return plain; }
    __attribute__((ifunc("pick"))) int chosen(void);
    int main(void) { return chosen(); }
    """
    binary = build(tmp_path / "program", "-fuse-ld=bfd", source=source)
    stub = int(re.search(r"^(\w+) <\*ABS\*.*@plt>:", run("objdump", "-d", binary), re.MULTILINE)[1], 16)
    file = ElfFile(binary)
    functions = function_table([read_symbols(file, layouts.SHT_SYMTAB)], np.zeros(0, np.uint64))
    assert plt_table(file, functions).look_up(np.array([stub])).per_address() == ["chosen@plt"]
