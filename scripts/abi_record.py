#!/usr/bin/env python3
"""Keeps tests/abi/record.txt: the exported functions, constants and struct layouts of the C API.

`check` fails if a line of the record no longer holds. Additions pass. `write` records the present state.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RECORD = ROOT / "tests/abi/record.txt"


def tidy(declaration: str) -> str:
    return " ".join(declaration.split())


def without_names(parameters: str) -> str:
    """'(void* data, uint64_t size)' becomes '(void*, uint64_t)'."""
    return re.sub(r"(?<=[\w*]) \w+(?=[,)])", "", tidy(parameters))


def members(body: str) -> Iterator[tuple[str, str]]:
    """The name and the type of each member of a struct."""
    for declaration in filter(None, map(tidy, body.split(";"))):
        if function := re.fullmatch(r"(.*) \(\*(\w+)\)(\(.*\))", declaration):
            yield function[2], f"{function[1]} (*){without_names(function[3])}"
            continue
        first, *others = declaration.split(", ")
        kind, name = first.rsplit(" ", 1)
        for each in [name, *others]:
            yield re.sub(r"\[.*", "", each), kind + ("[]" if "[" in each else "")


def measured(headers: list[Path], include: Path, facts: list[tuple[str, ...]]) -> list[str]:
    """Has the compiler fill in the numbers. Each fact is a format and the expressions for it."""
    source = ["#include <stdio.h>", *(f'#include "{header}"' for header in headers), "int main(void) {"]
    for form, *values in facts:
        source.append(f'printf("{form}\\n"' + "".join(f", (long long)({value})" for value in values) + ");")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "measure"
        command = [os.environ.get("CC", "cc"), f"-I{include}", "-xc", "-", "-o", str(program)]
        subprocess.run(command, input="\n".join([*source, "}"]), text=True, check=True)
        return subprocess.check_output([program], text=True).splitlines()


def describe(library: Path, include: Path) -> tuple[list[str], set[str]]:
    """The lines of the record, and the symbols that are exported without a declaration or the other way round."""
    headers = [*sorted(include.glob("memferry/c/*.h")), include / "memferry/interop/dlpack.h"]
    text = re.sub(r"/\*.*?\*/", "", "".join(header.read_text() for header in headers), flags=re.DOTALL)
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    exported = dict(re.findall(r" T (\w+)@@(\S+)", symbols))

    declared = re.findall(r"^MFY_API ([^(]*?)\s(mfy_\w+)(\([^;]*);", text, re.MULTILINE)
    lines = [
        f"function {name}@{exported[name]}: {tidy(result)} {without_names(parameters)}"
        for result, name, parameters in declared
        if name in exported
    ]
    lines += [f"type {name}: {kind}" for kind, name in re.findall(r"typedef (\w+) (mfy_\w+);", text)]
    for result, name, parameters in re.findall(r"typedef ([\w *]+) \(\*(mfy_\w+)\)(\([^;]*);", text):
        lines.append(f"type {name}: {result} (*){without_names(parameters)}")

    constants = re.findall(r"\b(MFY_\w+) = ", text) + re.findall(r"#define (MFY_(?!VERSION)\w+) [\d(U]", text)
    facts: list[tuple[str, ...]] = [(f"constant {name}: %lld", name) for name in constants]
    for body, struct in re.findall(r"typedef struct \w* ?\{(.*?)\} (\w+);", text, re.DOTALL):
        if "struct_size" not in body:  # one that states its size may grow
            facts.append((f"struct {struct}: %lld bytes", f"sizeof({struct})"))
        facts += [
            (f"member {struct}.{name}: {kind}, %lld bytes at %lld", f"sizeof((({struct}*)0)->{name})",
             f"offsetof({struct}, {name})")
            for name, kind in members(body)
            if name != "reserved"
        ]  # fmt: skip
    return sorted(lines + measured(headers, include, facts)), set(exported) ^ {name for _, name, _ in declared}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["check", "write"])
    parser.add_argument("library", nargs="?", type=Path, default=ROOT / "build/lib/libmemferry.so")
    parser.add_argument("--include", type=Path, default=ROOT / "include", help="the folder of the public headers")
    arguments = parser.parse_args()
    lines, unmatched = describe(arguments.library, arguments.include.resolve())
    faults = [f"declared or exported, but not both: {name}" for name in sorted(unmatched)]
    if arguments.action == "check":
        recorded = set(RECORD.read_text().splitlines())
        faults += [f"removed or changed: {line}" for line in sorted(recorded - set(lines))]
        if added := len(set(lines) - recorded):
            print(f"{added} lines are not in the record yet; add them with scripts/abi_record.py write")
    elif not faults:
        RECORD.write_text("".join(line + "\n" for line in lines))
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
