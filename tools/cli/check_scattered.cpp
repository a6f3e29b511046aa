// Cases for strided copies and batches: the driver's 2D, 3D and batch calls, and memferry's own kernels.
#include <memferry/memferry.hpp>

#include "check_trial.hpp"

namespace cli {
namespace {

using mf::Memory;

// Enough for every case, with bytes to spare.
constexpr std::size_t room = 40 * kib;

// The driver and the kernels each treat these in a way of their own.
constexpr std::array<std::pair<Memory, Memory>, 5> directions{{{Memory::borrowed, Memory::device},
                                                               {Memory::device, Memory::borrowed},
                                                               {Memory::pinned, Memory::device},
                                                               {Memory::device, Memory::pinned},
                                                               {Memory::device, Memory::device}}};

/// `copy(from, to)` is to move `pieces`, in every direction, and to leave all other bytes alone.
template <class Copy>
void expect_pieces(Trial& trial, const std::vector<mf::Piece>& pieces, mf::Route route, const std::string& what,
                   const Copy& copy) {
  for (const auto& [from, to] : directions) {
    Subject source = trial.subject(from, room);
    Subject destination = trial.subject(to, room);
    const mf::Transfer moved = copy(source.buffer, destination.buffer);
    for (const mf::Piece& piece : pieces) {
      put(Extent{piece.source, piece.count}.of(source.expected),
          Bytes(destination.expected).subspan(piece.destination));
    }
    trial.expect(destination, "copying " + what + " from " + name_of(from) + " to " + name_of(to) + " memory");
    if (route != mf::Route::none && moved.route != route) throw NotOffered(std::string(moved.reason));
  }
}

/// One piece for each element, of `size` bytes.
std::vector<mf::Piece> elements_of(const mf::Layout& in, const mf::Layout& out, std::size_t size) {
  const mf::Shape shape = in.shape();
  std::vector<mf::Piece> elements(in.size(), {in.offset(), out.offset(), size});
  const std::array strides{in.strides(), out.strides()};
  for (std::size_t i = 0; i < elements.size(); ++i) {
    for (std::size_t axis = 0, rest = i; axis < shape.size(); rest /= shape[axis++]) {
      elements[i].source += rest % shape[axis] * static_cast<std::size_t>(strides[0][axis]);
      elements[i].destination += rest % shape[axis] * static_cast<std::size_t>(strides[1][axis]);
    }
  }
  return elements;
}

void strided(Trial& trial, mf::Route route) {
  const auto expect = [&](const std::string& what, const mf::Layout& in, const mf::Layout& out) {
    expect_pieces(trial, elements_of(in, out, in.dtype().size_bits() / 8), route, what,
                  [&](const Buffer& from, const Buffer& to) {
                    return trial.stream.copy(mf::Tensor(from, in), mf::Tensor(to, out), {route});
                  });
  };
  const auto bytes = mf::dtype::uint8;
  expect("pitched rows", mf::Layout::pitched(bytes, {9, 37, 3}, 1024), mf::Layout::pitched(bytes, {9, 37, 3}, 512));
  expect("a padded volume", mf::Layout::padded(mf::dtype::float64, {3, 5, 14}, {{1, 0}, {2, 1}, {2, 2}}),
         mf::Layout::padded(mf::dtype::float64, {3, 5, 14}, {{0, 1}, {1, 1}, {4, 0}}));
  expect("a reversed transpose", mf::Layout::dense(mf::dtype::int16, {2, 19, 17}).permute({2, 0, 1}).reverse(0),
         mf::Layout::dense(mf::dtype::int16, {17, 2, 19}));
}

void batches(Trial& trial, mf::Route route) {
  for (const std::size_t unit : {1U, 16U}) {
    constexpr std::size_t count = 67;
    const std::size_t place = 32 * unit;
    std::vector<mf::Piece> pieces(count);
    for (std::size_t i = 0; i < count; ++i) pieces[i] = {i * place + unit, i * 29 % count * place, (1 + i % 31) * unit};
    expect_pieces(
        trial, pieces, route, "pieces aligned to " + std::to_string(unit),
        [&](const Buffer& from, const Buffer& to) { return trial.stream.copy_pieces(from, to, pieces, {route}); });
  }
}

}  // namespace

void add_scattered_cases(std::vector<Case>& cases) {
  for (const auto& [name, run] : {std::pair("strided/", &strided), std::pair("batch/", &batches)}) {
    for (const mf::Route route : {mf::Route::none, mf::Route::driver, mf::Route::packed}) {
      const std::string how(route == mf::Route::none ? "automatic" : to_string(route));
      cases.push_back({name + how, [run = run, route](Trial& trial) { run(trial, route); }});
    }
  }
}

}  // namespace cli
