import os
import shutil
import subprocess

import polars as pl
import pytest

import sysprof
from sysprof import analysis
from sysprof.backends.recorder.request import Request
from tests.support.needs import need_perf, need_program
from tests.support.recording import need_everything, probes_of, record_raw

SHAPES = """
namespace shop {
struct Cart { int operator[](int); int total(int); int total(double); };
__attribute__((noipa)) int Cart::operator[](int n) { return n; }
__attribute__((noipa)) int Cart::total(int n) { return n ? total(n - 1) + 1 : 0; }
__attribute__((noipa)) int Cart::total(double) { return 1; }
}
int main() { shop::Cart cart; return cart.total(3) + cart[1] - 4; }
"""


def targets(*calls, **request):
    need_perf()
    from sysprof.backends.linux.recorder.probe_targets import find_targets

    return find_targets(Request(calls=calls, **request))


def test_every_call_is_counted_with_its_duration_and_caller(planted, tmp_path):
    need_everything()
    # A file of its own, since a probe counts the calls of every process. The blank is hard on the kernel's parser.
    (tmp_path / "a b").mkdir()
    binary = shutil.copy(planted, tmp_path / "a b")
    trace = sysprof.record([binary, "calls", "12345"], calls=["planted:delivery_fee"], output=tmp_path / "t.sysprof")
    calls = trace.calls.collect()
    assert calls.height == calls.filter(pl.col("duration_ns") > 0, function="delivery_fee").height == 12345
    assert analysis.call_summary(trace, by="caller").select("caller", "calls").rows() == [("run_calls", 12345)]
    assert probes_of(os.getpid()) == []


def test_probes_go_when_the_command_cannot_start(planted, tmp_path):
    need_everything()
    script = tmp_path / "script"
    script.write_text("#!/no/such/interpreter\n")
    script.chmod(0o755)
    with pytest.raises(sysprof.Error, match=r"Cannot run .*#! line"):
        sysprof.record([script], calls=f"{planted}:hot_*", cpu_only=True, output=tmp_path / "t.sysprof")
    assert probes_of(os.getpid()) == []
    assert list(tmp_path.iterdir()) == [script]


def test_an_unknown_function_is_refused_before_anything_runs(planted, tmp_path):
    need_perf()
    with pytest.raises(sysprof.Error, match=r"no function delivery_fe\. Did you mean delivery_fee"):
        record_raw(tmp_path / "raw", command=["touch", tmp_path / "ran"], calls=(f"{planted}:delivery_fe",))
    assert not (tmp_path / "ran").exists()


def test_offsets_are_those_of_binutils(planted):
    listing = subprocess.run([need_program("objdump"), "-dF", planted], capture_output=True, text=True, check=True)
    found = targets(f"{planted}:hot_?0", "planted:hot_60", command=(str(planted),))
    assert sorted(target.function for target in found) == ["hot_10", "hot_30", "hot_60"]
    for target in found:
        assert f"<{target.function}> (File Offset: {target.file_offset:#x}):" in listing.stdout


def test_cpp_names_overloads_and_a_binary_that_is_not_position_independent(tmp_path):
    binary = tmp_path / "c:shapes"
    subprocess.run([need_program("c++"), "-no-pie", "-xc++", "-", "-o", binary], input=SHAPES, text=True, check=True)
    assert [target.function for target in targets(f"{binary}:shop::Cart::total")] == ["shop::Cart::total"] * 2
    (index,) = targets(f"{binary}:shop::Cart::operator[]")
    assert index.has_exceptions and index.file_offset < binary.stat().st_size


def test_a_library_is_found_by_its_short_name():
    assert {target.binary.name.partition(".")[0] for target in targets("libc:malloc")} == {"libc"}


@pytest.mark.parametrize(
    ("wish", "message"),
    [
        ("{planted}:step_*", r"matches 512 functions, and the limit is 32"),
        ("{planted}:_start", "would crash it"),
        ("{planted}", "takes BINARY:FUNCTION"),
        ("{planted}:", "takes BINARY:FUNCTION"),
        ("no-such-program:main", "there is no program or library no-such-program"),
        (f"{__file__}:main", "not an ELF program"),
        ("libc:strlen", "picks one of several versions"),
    ],
)
def test_refusals(planted, wish, message):
    with pytest.raises(sysprof.Error, match=message):
        targets(wish.format(planted=planted))
