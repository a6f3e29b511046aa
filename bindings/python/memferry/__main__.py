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
    os.execv(program, ["memferry", *sys.argv[1:]])


if __name__ == "__main__":
    main()
