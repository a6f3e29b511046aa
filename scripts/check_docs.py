#!/usr/bin/env python3
"""Fails unless each link in the docs leads somewhere, and each code sample is tested.

The tests run a page's first sample if it is a whole program, and all the samples of a page that is Python from its
first line on. Any other sample must be an excerpt of a file that the tests build or run."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

SAMPLE = re.compile(r"^```(?:c|cpp|python|fortran)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PROGRAM = re.compile(r"^(int main\(|program |import )", re.MULTILINE)
LINK = re.compile(r"\]\(([^)#:]*)(?:#([^)]*))?\)")
RUN_WHOLE = "docs/python*.md"


def tracked(*patterns: str) -> list[Path]:
    return [Path(name) for name in subprocess.check_output(["git", "ls-files", *patterns], text=True).splitlines()]


def squeezed(code: str) -> str:
    """Line breaks and indentation are the formatter's."""
    return "".join(code.split())


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def faults_in(page: Path, sources: list[str]) -> Iterator[str]:
    text = page.read_text()
    for number, sample in enumerate(SAMPLE.findall(text)):
        is_run = page.match(RUN_WHOLE) or (number == 0 and PROGRAM.search(sample))
        if not is_run and not any(squeezed(sample) in source for source in sources):
            yield f"no test has the sample that starts with {sample.splitlines()[0]!r}"
    for path, anchor in LINK.findall(SAMPLE.sub("", text)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield f"there is no {path}#{anchor}".removesuffix("#")


def main() -> int:
    sources = [
        squeezed(path.read_text(errors="replace")) for path in tracked("examples", "tests") if path.suffix != ".md"
    ]
    faults = [f"{page}: {fault}" for page in tracked("*.md") for fault in faults_in(page, sources)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
