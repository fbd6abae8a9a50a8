import pytest
from hypothesis import given
from hypothesis import strategies as st

from sysprof.short_names import shortened

PUSH_BACK = "void std::vector<int, std::allocator<int> >::push_back(int const&)"


@pytest.mark.parametrize(
    ("name", "width", "short"),
    [
        (PUSH_BACK, 80, PUSH_BACK),
        (PUSH_BACK, 30, "std::vector<…>::push_back(…)"),
        (PUSH_BACK, 24, "std::vector::push_back"),
        (PUSH_BACK, 20, "…vector::push_back"),
        (PUSH_BACK, 5, "…push_back"),
        ("std::basic_ostream<char>& std::operator<< <std::char_traits<char> >(char const*)", 15, "std::operator<<"),
        ("(anonymous namespace)::Parser<Json>::operator()(int) const", 20, "Parser::operator()"),
        ("<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop::h0123456789abcdef", 12, "…Vec::drop"),
        ("core::ptr::drop_in_place::<fn(u8) -> alloc::string::String>", 16, "…drop_in_place"),
        ("boolean java.util.HashMap.containsKey(java.lang.Object)", 22, "…HashMap.containsKey"),
        ("Lorg/mozilla/javascript/NativeObject;::<init>", 22, "…NativeObject;::<init>"),
        ("github.com/example/project/internal/server.(*Conn).serve", 22, "…server.(*Conn).serve"),
        ("instance void [mscorlib] System.Text.StringBuilder::Append(string)", 24, "…StringBuilder::Append"),
        ("JS:*render /srv/app/node_modules/view/index.js:10:3", 20, "JS:*render"),
        ("py::match_rules:/srv/app/rules.py", 20, "py::match_rules"),
        ("tcp_transmit_skb_with_a_long_name.isra.0", 10, "tcp_transmit_skb_with_a_long_name"),
        ("libsomething.so.1+0x1234", 10, "libsomething.so.1+0x1234"),
    ],
)  # fmt: skip
def test_the_functions_own_name_goes_last(name, width, short):
    assert shortened(name, width) == short


@given(st.text("ab<>()[]:. /", min_size=1), st.integers(0, 20))
def test_no_form_is_longer_than_the_name(name, width):
    assert len(shortened(name, width)) <= len(name)
