#!/usr/bin/env python3
"""Fails unless each code sample in the docs is an excerpt of a file that the tests build or run, and each link leads
somewhere."""

import re
import subprocess
import sys
from pathlib import Path

SAMPLE = re.compile(r"^```(?:c|cpp|python|fortran)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)#:]+)(?:#[^)]*)?\)")


def tracked(*patterns: str) -> list[Path]:
    return [Path(name) for name in subprocess.check_output(["git", "ls-files", *patterns], text=True).splitlines()]


def squeezed(code: str) -> str:
    """Line breaks and indentation are the formatter's."""
    return "".join(code.split())


def main() -> int:
    sources = [
        squeezed(path.read_text(errors="replace")) for path in tracked("examples", "tests") if path.suffix != ".md"
    ]
    faults = []
    for page in tracked("*.md"):
        text = page.read_text()
        for sample in SAMPLE.findall(text):
            if not any(squeezed(sample) in source for source in sources):
                faults.append(f"{page}: no test has the sample that starts with {sample.splitlines()[0]!r}")
        for target in LINK.findall(SAMPLE.sub("", text)):
            if not (page.parent / target).exists():
                faults.append(f"{page}: there is no {target}")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
