"""With the real JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import address, assert_same, noise

import memferry as mf

jax.config.update("jax_platforms", "cpu")


def test_host_accessible_tensors_pass_both_ways_at_the_same_address(device):
    for memory in ["pinned"] + ["device"] * device.info.direct_access:
        with device.upload(noise((6, 8)), memory=memory) as tensor:
            theirs = jax.dlpack.from_dlpack(tensor, copy=False)
            assert theirs.unsafe_buffer_pointer() == address(np.asarray(tensor))
        assert_same(np.asarray(theirs), noise((6, 8)))
        assert address(np.asarray(mf.from_dlpack(theirs, device))) == theirs.unsafe_buffer_pointer()


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16, jnp.float8_e4m3fn])
def test_its_arrays_are_sources_and_never_destinations(device, stream, dtype):
    theirs = (jnp.arange(6).reshape(2, 3) * 2).astype(dtype)
    tensor = device.upload(theirs)
    assert_same(tensor.numpy(), np.asarray(theirs))
    assert jnp.from_dlpack(device.upload(tensor, memory="pinned")).dtype == dtype
    assert device.empty(2, dtype).dtype == dtype and mf.from_dlpack(theirs).read_only
    with pytest.raises(mf.ReadOnlyError):
        stream.copy(tensor, theirs)
