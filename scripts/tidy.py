#!/usr/bin/env python3
"""Runs clang-tidy on those of its arguments that build/ compiles.

Most of its time goes to the headers, so the sources of one target and folder are checked as one file first. Only if
that finds something, which may be a mere clash of private names, are they checked one by one."""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build" / "lint"
# The analyzer's default depth would take five times as long.
EXTRA_FLAGS = ["-Wno-unknown-warning-option", "-Xclang", "-analyzer-config", "-Xclang", "max-nodes=10000"]


@dataclass(frozen=True)
class Group:
    target: str
    folder: Path
    suffix: str
    flags: tuple[str, ...]


def compiled_sources() -> Iterator[tuple[Group, Path]]:
    for entry in json.loads((ROOT / "build" / "compile_commands.json").read_text()):
        command, output = entry["command"].split(" -o ", 1)
        # Clang cannot read GCC's precompiled headers.
        flags = shlex.split(re.sub(r" -Winvalid-pch -include \S*cmake_pch\.hx*| -O\w", "", command))[1:]
        file = Path(entry["file"])
        is_unity = file.parent.name == "Unity"
        for source in map(Path, re.findall(r'#include "(.*)"', file.read_text())) if is_unity else [file]:
            yield Group(output.split(".dir/")[0], source.parent, source.suffix, tuple(flags)), source


def findings_in(file: Path, flags: tuple[str, ...], *options: str) -> str:
    command = ["clang-tidy-22", "--quiet", *options, str(file), "--", *flags, *EXTRA_FLAGS]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return "" if result.returncode == 0 else f"{file}:\n{result.stdout}{result.stderr}"


def passes_joined(number: int, group: Group, sources: list[Path]) -> bool:
    # The analyzer looks into included sources only if the name of the file has this word.
    joined = WORK / f"UnifiedSource{number}{group.suffix}"
    joined.write_text("".join(f'#include "{each}"  // NOLINT(bugprone-suspicious-include)\n' for each in sources))
    settings = next(found for folder in sources[0].parents if (found := folder / ".clang-tidy").exists())
    return not findings_in(joined, (*group.flags, "-Wno-shadow"), f"--config-file={settings}")


def check(number: int, group: Group, sources: list[Path]) -> bool:
    if len(sources) > 1 and passes_joined(number, group, sources):
        return True
    findings = "".join(findings_in(source, group.flags) for source in sources)
    if len(sources) > 1 and not findings:
        print(f"note: the sources in {group.folder} pass only one by one, which is slower", flush=True)
    print(findings, end="", flush=True)
    return not findings


def main() -> int:
    wanted = {Path(name).resolve() for name in sys.argv[1:]}
    groups: dict[Group, list[Path]] = defaultdict(list)
    for group, source in compiled_sources():
        if source in wanted:
            wanted.remove(source)
            groups[group].append(source)
    WORK.mkdir(exist_ok=True)
    largest_first = sorted(groups.items(), key=lambda item: -len(item[1]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        checks = [pool.submit(check, number, *item) for number, item in enumerate(largest_first)]
    return 0 if all(each.result() for each in checks) else 1


if __name__ == "__main__":
    sys.exit(main())
