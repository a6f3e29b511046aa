"""Each of a PyTorch user's jobs in one call.

    import memferry.torch as mft

    mft.load_into(model, "model.safetensors", device="cuda")
    for batch in mft.prefetch(loader, "cuda"): ...

Everything here takes and gives `torch.Tensor`s. Those on a card are in PyTorch's own memory, and the work on them is
ordered with its current stream, as its own operations are.
"""

from ._blocks import copy_blocks
from ._load_into import IncompatibleKeys, load_into
from ._loading import iterate, load_file, load_state
from ._moving import to
from ._offload import offload
from ._pinning import empty_pinned, pin
from ._prefetch import prefetch
from ._saving import save_file, start_save

__all__ = [
    "IncompatibleKeys",
    "copy_blocks",
    "empty_pinned",
    "iterate",
    "load_file",
    "load_into",
    "load_state",
    "offload",
    "pin",
    "prefetch",
    "save_file",
    "start_save",
    "to",
]

for _name in __all__:
    globals()[_name].__module__ = __name__
