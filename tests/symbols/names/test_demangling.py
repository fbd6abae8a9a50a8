import sys

import pytest

from sysprof.symbols.names.demangling import demangled
from tests.support.binaries import run

ITANIUM = [
    "_ZNKSt6vectorIiSaIiEE4sizeEv", "_ZN12_GLOBAL__N_11fEv", "_ZL3fooi.isra.0", "_ZZ4mainENKUliE_clEi",
    "_ZN1AILm8ELj2ELln3EE4growEv", "_ZN1AIiJEE3getEv", "_ZThn16_N1A1fEv", "_ZTv0_n24_N1AD0Ev", "_ZNKR1A3strEv",
    "_ZNSi4swapERSi", "_Znwm", "_Z4callIXadL_ZN1A1fEiEEEvv",
]  # fmt: skip


def test_cpp_is_spelled_as_perf_spells_it():
    expected = run("c++filt", "--no-params", "--no-verbose", *ITANIUM).splitlines()
    assert demangled(ITANIUM) == [name.removesuffix("()") if "thunk" in name else name for name in expected]


def test_other_languages_stubs_and_plain_names():
    names = {
        "_ZN4core3ptr42drop_in_place$LT$alloc..string..String$GT$17h1234567890abcdefE.llvm.55": (
            "core::ptr::drop_in_place<alloc::string::String>"
        ),
        "_RNvCs15kBYyAo9fc_7mycrate7example": "mycrate::example",
        "?area@Circle@shapes@@QEAAHH@Z": "shapes::Circle::area",
        "_ZdlPv@plt": "operator delete@plt",
    }
    plain = ["main", "_Run", "_DYNAMIC", "_Z", "?", "py::f:/a.py", "_Z1fI" + "P" * 8000 + "iEv"]
    assert demangled([*names, *plain]) == [*names.values(), *plain]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory that the system enforces")
def test_names_that_crash_a_demangler_cost_only_themselves():
    exploding = "?a@@YAXPAH" + "".join(f"P6AX{str(level) * 30}@Z" for level in range(9)) + "@Z"
    deep = "?b@@YA" + "P6A" * 2600
    long = "?push_back@?$vector@HV?$allocator@H@std@@@std@@QEAAXAEBH00000000@Z"
    expected = [exploding, deep, "std::vector<int, std::allocator<int> >::push_back"]
    assert demangled([exploding, deep, long]) == expected
