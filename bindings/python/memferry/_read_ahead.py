"""Loads one tensor after another, within a window of memory, whoever allocates that."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from ._errors import Error

# A group is handed out only when all of it has come, so a window has several. Those under way share the threads, so the
# first ones are small.
_GROUPS_IN_WINDOW = 4
_FIRST_GROUP_BYTES = 16 << 20

Name = TypeVar("Name")


class Started(Protocol):
    """Its `wait` gives a dict by name."""

    def wait(self) -> Any: ...
    def cancel(self) -> None: ...


def read_ahead(
    sizes: Mapping[Name, int],
    window_bytes: int,
    start: Callable[[Sequence[Name]], Started],
    report: Callable[[int, int], object],
) -> Generator[tuple[Name, Any], None, None]:
    """The window counts what has been read ahead, and the tensor that was handed out last."""
    names, total = list(sizes), sum(sizes.values())
    groups: collections.deque[tuple[int, Started]] = collections.deque()  # each with the position of its end
    begun = begun_bytes = done_bytes = last_bytes = 0

    def start_group() -> bool:
        nonlocal begun, begun_bytes
        room = window_bytes - (begun_bytes - done_bytes + last_bytes)
        most = min(window_bytes // _GROUPS_IN_WINDOW, max(_FIRST_GROUP_BYTES, begun_bytes))
        end, size = begun + 1, sizes[names[begun]]
        while end < len(names) and size + sizes[names[end]] <= (most if groups else min(most, room)):
            end, size = end + 1, size + sizes[names[end]]
        if groups and size > room:
            return False
        try:
            started = start(names[begun:end])
        except Exception as error:
            if groups:  # it comes again when it is that tensor's turn
                return False
            if end == begun + 1 or not isinstance(error, MemoryError):
                raise
            end, size = begun + 1, sizes[names[begun]]
            started = start(names[begun:end])
        groups.append((end, started))
        begun, begun_bytes = end, begun_bytes + size
        return True

    try:
        report(0, total)
        blocked_at = -1  # with no group finished since, there is no use in asking again
        for position, name in enumerate(names):
            if not groups or groups[0][0] != blocked_at:
                while begun < len(names) and start_group():
                    pass
                blocked_at = groups[0][0]
            loaded = groups[0][1].wait()
            if groups[0][0] == position + 1:
                groups.popleft()
            last_bytes = sizes[name]
            done_bytes += last_bytes
            report(done_bytes, total)
            yield name, loaded.pop(name)
    finally:
        loaded = None
        for index in range(len(groups)):
            groups[index][1].cancel()
        while groups:
            with contextlib.suppress(Error):
                groups.pop()[1].wait()
