"""The package's folder is also an installation of the C and C++ library."""

import os


def cmake_prefix_path() -> str:
    """For CMAKE_PREFIX_PATH, so that `find_package(memferry)` finds the library that this package has loaded."""
    return os.path.dirname(__file__)
