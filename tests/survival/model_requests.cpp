// The steps of the model that move bytes in the background.
#include "survival/model.hpp"

bool Model::finish(mf::Request request, bool may_cancel) {
  const std::size_t way = below(6);
  if (way == 0 && may_cancel) request.cancel();
  try {
    if (way == 1) stream().wait(request);
    while (way == 2 && !request.wait_for(std::chrono::microseconds(50))) {
    }
    // Another thread's sync would be the one to hear of a dropped request's failure, and only one does.
    if (way == 3 && setting_.shared_streams.empty()) {
      request = {};
      stream().sync();
      return true;
    }
    request.wait();
    return true;
  } catch (const mf::Error& error) {
    if (way != 0 || error.code() != mf::ErrorCode::cancelled) throw;
    return false;
  }
}

/// An upload or a copy into one region, while another is downloaded.
void Model::start_copies() {
  Part from = any_part(any_region());
  Part to = any_part(any_region(from.region));
  const bool is_upload = below(2) == 0;
  if (!is_upload) from.size = to.size = std::min(from.size, to.size);
  const Bytes data = is_upload ? random_data(to.size) : Bytes(from.expected().begin(), from.expected().end());
  Bytes back(from.size);
  use(from, false);
  use(to, true);
  const mf::Request down = stream().start_copy(from.buffer(), back);
  mf::Request write =
      is_upload ? stream().start_copy(data, to.buffer()) : stream().start_copy(from.buffer(), to.buffer());
  if (!finish(std::move(write), true)) stream().copy(data, to.buffer());
  std::ranges::copy(data, to.expected().begin());
  down.wait();
  expect(back, from.expected(), "a download in the background");
}

/// Every other byte of a part, out and back in reverse.
void Model::start_strided() {
  const Part part = any_part(any_region());
  const mf::Tensor alternate(part.buffer(), mf::Layout::strided(mf::dtype::uint8, {(part.size + 1) / 2}, {2}));
  Bytes data((part.size + 1) / 2);
  Bytes expected(data.size());
  for (std::size_t i = 0; i < data.size(); ++i) expected[i] = part.expected()[2 * i];
  use(part, true);
  finish(stream().start_copy(alternate, data), false);
  expect(data, expected, "a strided download in the background");
  const mf::Layout reversed = mf::Layout::dense(mf::dtype::uint8, {data.size()}).reverse(0);
  finish(stream().start_copy(mf::HostTensor<Byte>(data, reversed), alternate), false);
  for (std::size_t i = 0; i < data.size(); ++i) part.expected()[2 * i] = data[data.size() - 1 - i];
}

void Model::start_files() {
  Part from = any_part(any_region());
  Part to = any_part(any_region(from.region));
  from.size = to.size = std::min(from.size, to.size);
  use(from, false);
  if (!finish(mf::start_write_file(stream(), file_, {from.buffer()}), true)) write_file_of(from.expected());
  use(to, true);
  finish(mf::start_read_file(stream(), file_, {{0, to.buffer()}}), false);
  std::ranges::copy(from.expected(), to.expected().begin());
}
