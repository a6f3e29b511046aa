"""What fio makes of a disk, as the peer for reads and writes that reach it."""

import json
import subprocess

from sampling import Sampler, rest_disk


def samplers(path: str, size: int, direction: str) -> dict[str, Sampler]:
    """Its usual ways to read or write `size` bytes of a file in order. A write ends with an fsync."""

    def sampler(*way: str) -> Sampler:
        def sample(_verify: bool) -> float:
            kind = ["--readonly"] if direction == "read" else ["--end_fsync=1", "--unlink=1"]
            command = ["fio", "--name=peer", f"--filename={path}", f"--size={size}", f"--rw={direction}", "--bs=2M"]
            rest_disk()
            run = subprocess.run([*command, *kind, *way, "--output-format=json"], capture_output=True, check=True)
            (job,) = json.loads(run.stdout)["jobs"]
            return float(job["job_runtime"] / 1e3 * size / job[direction]["io_bytes"])

        return sample

    return {"fio, direct": sampler("--direct=1", "--ioengine=libaio", "--iodepth=16"), "fio, cached": sampler()}
