// Carries out a strided or batched copy that has been checked, by the method that is chosen for it.
#pragma once

#include "transfer/scattered_steps.hpp"

namespace mfy {

/// The ends are as the stream's device sees them, and may be other devices' memory. The shape is not empty.
Transfer move_scattered(Stream& stream, const Spans& ends, const Strides& strides, Timing timing, Route forced);
Transfer move_scattered(Stream& stream, const Spans& ends, const Pieces& pieces, Timing timing, Route forced);

}  // namespace mfy
