"""`progress=True`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._errors import UnsupportedError


def progress_bar() -> Callable[[int, int], None]:
    """It appears with the first report, and ends with the last one, or when it is dropped."""
    try:
        from tqdm.auto import tqdm  # noqa: PLC0415 - it is optional
    except ImportError:
        raise UnsupportedError("progress=True needs tqdm; install that, or pass a function") from None
    bar: Any = None

    def report(done: int, total: int) -> None:
        nonlocal bar
        if bar is None:
            bar = tqdm(total=total, unit="B", unit_scale=True, unit_divisor=1024)
        bar.update(done - bar.n)
        if done == total:
            bar.close()

    return report
