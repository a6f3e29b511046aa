#!/usr/bin/env python3
"""Checks the Fortran module's bind(c) interfaces, types and constants against the C headers.

Each is written out in C++ as Fortran declares it, and the compiler compares that with its namesake.
"""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TYPES = {
    "integer(c_int)": "int",
    "integer(c_int8_t)": "int8_t",
    "integer(c_int16_t)": "int16_t",
    "integer(c_int64_t)": "int64_t",
    "integer(c_size_t)": "size_t",
    "logical(c_bool)": "bool",
    "character(kind=c_char)": "char",
    "type(c_ptr)": "void*",
    "type(c_funptr)": "void*",
    "type(*)": "CFI_cdesc_t",
}
# Any other is named as in C, but for a prefix. None is for those that C never sees.
NAMESAKES = {"mfy_buffer": "mfy_fortran_buffer", "mfy_argument": None} | {
    f"mfy_{handle}": None for handle in ("device", "stream", "event", "kernel", "team", "request", "mapping")
}
PRELUDE = """
#include <cstddef>
#include <cstring>
#include <type_traits>
extern "C" {
#include "binding.h"
}
template <class F, class C> constexpr bool same = (std::is_integral_v<F> || std::is_same_v<F, C>) &&
    std::is_integral_v<F> == std::is_integral_v<C> && std::is_same_v<F, bool> == std::is_same_v<C, bool> &&
    sizeof(F) == sizeof(C);
template <class F, class C> constexpr bool same<F*, C*> = same<F, std::remove_const_t<C>>;
template <class F> constexpr bool same<F*, void*> = true;
template <class C> constexpr bool same<void*, C*> = true;
template <> constexpr bool same<void*, void*> = true;
template <> constexpr bool same<void, void> = true;
template <class F, class C, size_t n> constexpr bool same<F[n], C[n]> = same<F, C>;
template <class R, class... F, class S, class... C, bool e> requires(sizeof...(F) == sizeof...(C))
constexpr bool same<R (*)(F...), S (*)(C...) noexcept(e)> = same<R, S> && (same<F, C> && ...);
"""


def c_type(fortran: str) -> str:
    return TYPES.get(fortran) or f"fortran::{fortran.removeprefix('type(').removesuffix(')')}"


def declarations(body: str) -> Iterator[tuple[str, str, str, str]]:
    """The name, C type, attributes and bounds of each variable."""
    for kind, attributes, names in re.findall(r"^ *(\w+\([^)]*\))(.*?) :: (.*)", body, re.MULTILINE):
        for name, bounds in re.findall(r"(\w+)(?:\(([^)]*)\))?(?: = [^,]*)?", names):
            yield name, c_type(kind), attributes, bounds


def type_checks(name: str, body: str) -> Iterator[str]:
    theirs = NAMESAKES.get(name, "mfy_" + re.sub(r"^(mfy|c)_", "", name))
    if theirs is None:
        return
    members = list(declarations(body))
    yield f"namespace fortran {{ struct {name} {{"
    for member, kind, _, bounds in members:
        yield f"{kind} {member}" + (f"[{bounds.replace('0:', '1 + ')}];" if bounds else ";")
    yield f"}}; }} template <> constexpr bool same<fortran::{name}, {theirs}> = true;"
    # One that states its size may be the start of its namesake.
    yield f"static_assert(sizeof(fortran::{name}) {'<=' if 'struct_size' in body else '=='} sizeof({theirs}));"
    for member in (each[0] for each in members if each[0] != "reserved"):
        yield f"static_assert(offsetof(fortran::{name}, {member}) == offsetof({theirs}, {member}));"
        yield f"static_assert(same<decltype(fortran::{name}::{member}), decltype({theirs}::{member})>);"


def interface_checks(block: str) -> Iterator[str]:
    procedure = r"(\S*) ?(?:function|subroutine) (\w+)\(([^)]*)\) *bind\(c(?:, name=\"(\w+)\")?\)(.*?)end \w+"
    found = re.findall(procedure, block, re.DOTALL)
    if len(found) != len(re.findall(r"end (function|subroutine)", block)):
        sys.exit(f"cannot read one of these interfaces:\n{block}")
    for result, name, arguments, symbol, body in found:
        kinds = {each: kind + ("" if "value" in how else "*") for each, kind, how, _ in declarations(body)}
        parameters = ", ".join(kinds[each] for each in re.findall(r"\w+", arguments))
        returns = c_type(result) if result else "void"
        yield f'static_assert(same<{returns} (*)({parameters}), decltype(&{symbol or name})>, "{name}");'


def checks(text: str) -> Iterator[str]:
    text = re.sub(r"&\n *", "", re.sub(r" *!.*", "", text))
    for name, body in re.findall(r"type, bind\(c\)(?:, public)? :: (\w+)\n(.*?)end type", text, re.DOTALL):
        yield from type_checks(name, body)
    for block in re.findall(r"^  interface\n(.*?)end interface", text, re.DOTALL | re.MULTILINE):
        yield from interface_checks(block)
    for name, value in re.findall(r"\b(mfy_\w+) = (\d+)\b", text):
        yield f"static_assert({name.upper()} == {value});"
    for mark in re.findall(r"\bmark = (\d+)", text):
        yield f"static_assert(MFY_FORTRAN_BUFFER_MARK == {mark});"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("descriptors", help="the folder that has the Fortran compiler's ISO_Fortran_binding.h")
    parser.add_argument("--module", type=Path, default=ROOT / "bindings/fortran", help="the module's sources")
    arguments = parser.parse_args()
    # These two have the types that the others use.
    sources = sorted(arguments.module.glob("*.f90"), key=lambda path: not re.search("_(handle|transfer)", path.name))
    lines = [line for source in sources for line in checks(source.read_text())]
    folders = [f"-I{folder}" for folder in (ROOT / "include", arguments.module, arguments.descriptors)]
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", "-w", *folders, "-xc++", "-"]
    if subprocess.run(command, input="\n".join([PRELUDE, *lines]), text=True, check=False).returncode != 0:
        sys.exit("the Fortran module differs from the C headers")
    print(f"{sum('static_assert' in line for line in lines)} facts hold")


if __name__ == "__main__":
    main()
