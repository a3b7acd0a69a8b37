"""The compiler compares the ctypes mirror with the headers."""

import ctypes
import re
import subprocess
from pathlib import Path

import pytest

from stoker import _abi

INCLUDE = Path(__file__).parents[2] / "core/include"
STRUCTS = [_abi.DLDevice, _abi.DLDataType, _abi.DLTensor, *_abi.Struct.__subclasses__()]
SCALARS = {
    None: "void",
    ctypes.c_char: "char",
    ctypes.c_double: "double",
    ctypes.c_void_p: "AnyPointer",
    ctypes.c_char_p: "Bytes",
    **{getattr(ctypes, f"c_int{bits}"): f"int{bits}_t" for bits in (32, 64)},
    **{getattr(ctypes, f"c_uint{bits}"): f"uint{bits}_t" for bits in (8, 16, 32, 64)},
}
PREFIXES = {
    "STOKER_KIND_": ["DATASET", "MODEL", "HOOK", "TRACKER", "TRANSFORM"],
    "STOKER_VALUE_": ["BOOLEAN", "INTEGER", "REAL", "TEXT", "LIST", "TABLE"],
    "STOKER_LOG_": ["INFO", "WARNING"],
    "kDL": ["CPU", "CUDA"],
}

# fits<Mirror, C> holds if the types are the same but for const. c_void_p stands for any pointer.
PRELUDE = """
#include <stoker/internal/interpreter.h>
#include <stoker/internal/script.h>
#include <stoker/internal/script_store.h>
#include <stoker/internal/long_listing.h>
#include <stoker/internal/outliner.h>
#include <stoker/plugin.h>
#include <type_traits>
struct AnyPointer;
struct Bytes;
template <class Result, class... Arguments> using Function = Result (*)(Arguments...);
template <class M, class C> constexpr bool fits = std::is_same_v<M, C>;
template <class C> constexpr bool fits<AnyPointer, C*> = true;
template <> constexpr bool fits<Bytes, const char*> = true;
template <> constexpr bool fits<Bytes, const void*> = true;
template <> constexpr bool fits<int32_t, DLDeviceType> = sizeof(DLDeviceType) == 4;
template <class M, class C> constexpr bool fits<M*, C*> = fits<M, std::remove_const_t<C>>;
template <class M, class... Ms, class C, class... Cs> requires(sizeof...(Ms) == sizeof...(Cs))
constexpr bool fits<M (*)(Ms...), C (*)(Cs...)> = (fits<M, C> && ... && fits<Ms, Cs>);
"""


def spelled(kind):
    if kind in SCALARS:
        return SCALARS[kind]
    if issubclass(kind, ctypes.Structure):
        name = kind.__name__
        return name if name.startswith("DL") else "stoker" + re.sub("([A-Z])", r"_\1", name).lower()
    if hasattr(kind, "_argtypes_"):
        return f"Function<{', '.join(map(spelled, [kind._restype_, *kind._argtypes_]))}>"
    return spelled(kind._type_) + (f"[{kind._length_}]" if hasattr(kind, "_length_") else "*")


def claims_about(struct):
    name = spelled(struct)
    yield f"sizeof({name}) == {ctypes.sizeof(struct)}"
    for member, kind in struct._fields_:
        yield f"offsetof({name}, {member.rstrip('_')}) == {getattr(struct, member).offset}"
        yield f"fits<{spelled(kind)}, decltype({name}::{member.rstrip('_')})>"


def false_ones(claims):
    source = PRELUDE + "".join(f'static_assert({each}, "false: {each}");\n' for each in claims)
    command = ["c++", "-std=c++20", "-fsyntax-only", f"-I{INCLUDE}", "-xc++", "-"]
    compiled = subprocess.run(command, input=source, text=True, capture_output=True)
    found = re.findall("error: static.*false: (.*)", compiled.stderr)
    assert found or compiled.returncode == 0, compiled.stderr
    return found


def test_the_structs_functions_and_constants_are_those_of_the_headers():
    claims = [claim for struct in STRUCTS for claim in claims_about(struct)]
    claims.append(f"fits<{spelled(_abi.HostMain)}, decltype(&stoker_host_main)>")
    claims.append(f"fits<{spelled(_abi.JoinScript)}, decltype(&stoker_join_script)>")
    for name, value in vars(_abi).items():
        if name.isupper() and isinstance(value, int):
            prefix = next((each for each, names in PREFIXES.items() if name in names), "STOKER_")
            claims.append(f"{prefix}{name} == {value}{'U' * (value > 0)}")
    assert len(claims) > 500
    assert false_ones(claims) == []


@pytest.mark.parametrize(
    "wrong",
    [
        _abi.fallible(),
        _abi.fallible(ctypes.c_uint64),
        _abi.fallible(ctypes.POINTER(ctypes.c_int32)),
        _abi.quick(None, ctypes.c_void_p, ctypes.c_void_p),
        ctypes.c_uint64,
    ],
    ids=["too few arguments", "no pointer", "another pointer", "no result", "no function"],
)
def test_a_wrong_signature_is_noticed(wrong):
    mirror = type("Batcher", (ctypes.Structure,), {"_fields_": _abi.members(make=wrong)})
    (claim,) = false_ones(claims_about(mirror))
    assert "stoker_batcher::make" in claim
