"""The `memferry` command: the package holds the compiled program, and this process becomes it."""

import os
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    # Python ignores these two, and a program inherits that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "bin", "memferry")
    if not os.path.exists(program):
        sys.exit(
            "This memferry was built without its command, which needs CLI11. Install libcli11-dev (Debian, Ubuntu) or "
            "cli11-devel (Fedora), and then memferry again, with pip's --force-reinstall --no-cache-dir."
        )
    os.execv(program, ["memferry", *sys.argv[1:]])


if __name__ == "__main__":
    main()
