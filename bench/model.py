"""Writes a safetensors file with GPT-2's shapes and random values, for the other benchmarks to load."""

import sys

import numpy as np
import safetensors.numpy


def generate(path: str, width: int = 768, layers: int = 12) -> None:
    shapes: list[tuple[int, ...]] = [(50257, width), (1024, width)]
    for rows, columns in [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)] * layers:
        shapes += [(rows, columns), (columns,), (width,)]
    random = np.random.default_rng(1)
    safetensors.numpy.save_file({str(i): random.random(shape, np.float32) for i, shape in enumerate(shapes)}, path)


if __name__ == "__main__":
    generate(sys.argv[1])
