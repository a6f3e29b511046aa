// Plans a copy that has been checked as a job for the background, and starts it.
#pragma once

#include "device/request.hpp"
#include "transfer/checked_copy.hpp"

namespace mfy {

/// Null stands for a copy with no bytes.
Ref<Request> start_copy(Stream& stream, const CheckedCopy<Whole>* copy, Route forced);
Ref<Request> start_copy(Stream& stream, const CheckedCopy<Strides>* copy, Route forced);

}  // namespace mfy
