"""Random layouts on both sides, against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import assert_same, noise

dtypes = st.sampled_from(["u1", "f2", "f4", ">i4", "i8", "c16", ">c8", "S3", "?"]).map(np.dtype)
shapes = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6)


@st.composite
def placements(draw, shape):
    """The shape of a larger array, and a function that finds `shape` in it with steps, reversals and a permutation."""
    order = draw(st.permutations(range(len(shape))))
    outer, index = [], []
    for axis in np.argsort(order):
        step, before = draw(st.sampled_from([1, 1, 2, 3, -1, -2])), draw(st.integers(0, 2))
        outer.append(before + shape[axis] * abs(step))
        index.append(slice(before, None, step) if step > 0 else slice(None, before - 1 if before else None, step))
    return tuple(outer), lambda whole: whole[(*index, ...)].transpose(tuple(np.argsort(np.argsort(order))))


def native(array):
    return array.astype(array.dtype.newbyteorder("="))


@given(st.data(), shapes, dtypes)
def test_a_copy_between_any_layouts_writes_the_elements_and_no_gap(device, data, shape, dtype):
    places = [data.draw(placements(shape)) for _ in range(4)]
    wholes = [noise(outer, dtype, seed) for seed, (outer, _) in enumerate(places)]
    first, second = device.upload(wholes[1]), device.upload(wholes[2])
    source, destination = places[0][1](wholes[0]), wholes[3].copy()
    assert source.shape == shape

    stream = device.stream()
    stream.upload(source, out=places[1][1](first))
    stream.copy(places[1][1](first), places[2][1](second), non_blocking=True)
    stream.download(places[2][1](second), out=places[3][1](destination))

    for whole, (_, place) in zip(wholes[1:], places[1:], strict=True):
        place(whole)[...] = source
    assert_same(first.numpy(), native(wholes[1]))
    assert_same(second.numpy(), native(wholes[2]))
    assert_same(destination, wholes[3])


@given(st.data(), shapes)
def test_indexing_is_numpys(device, data, shape):
    array = noise(shape)
    tensor = device.upload(array)
    for _ in range(2):
        index = data.draw(hnp.basic_indices(array.shape, allow_newaxis=True))
        array, tensor = np.asarray(array[index]), tensor[index]
        assert_same(tensor.numpy(), array)
        assert tensor.is_dense() == array.flags.c_contiguous
        assert tensor.is_dense("F") == array.flags.f_contiguous


@given(st.data(), shapes)
def test_fill_and_map_reach_exactly_the_view(device, data, shape):
    outer, place = data.draw(placements(shape))
    array = noise(outer)
    tensor, stream = device.upload(array), device.stream()
    stream.fill(place(tensor), 5)
    with stream.map(place(tensor)) as mapped:
        mapped += noise(shape, "int8")
    place(array)[...] = noise(shape, "int8").astype("int32") + 5
    assert_same(tensor.numpy(), array)
