// Cases for copies: each route, each kind of memory, and other devices.
#include "check_trial.hpp"

namespace cli {
namespace {

// Route::none leaves the choice to memferry.
constexpr std::array all_routes{mf::Route::none, mf::Route::direct, mf::Route::driver, mf::Route::staged};

std::vector<Extent> extents(bool with_large) {
  std::vector<Extent> all(odd_extents.begin(), odd_extents.end());
  if (with_large) all.push_back(large_extent);
  return all;
}

/// Returns why not, if the route is forced and cannot carry this copy.
template <class From, class To>
std::optional<std::string> copy_by(const Trial& trial, mf::Route route, const From& from, const To& to) {
  try {
    const mf::Transfer moved = trial.stream.copy(from, to, {.route = route});
    expect_that(
        route == mf::Route::none || moved.route == route,
        "forced to be " + std::string(to_string(route)) + ", a copy was " + std::string(to_string(moved.route)));
    return std::nullopt;
  } catch (const mf::Error& error) {
    if (route == mf::Route::none || error.code() != mf::ErrorCode::unsupported) throw;
    return error.what();
  }
}

/// Each direction is checked by way of the automatic route, so that two faults of one route cannot cancel out.
void upload_and_download(Trial& trial, mf::Memory memory, mf::Route route) {
  for (const Extent there : extents(memory == mf::Memory::device)) {
    const Extent here{there.offset % 11, there.size};
    Subject subject = trial.subject(memory, there.room());
    Data host = trial.random(here.room());
    if (const auto why = copy_by(trial, route, here.of(host), there.of(subject.buffer))) throw NotOffered(*why);
    put(here.of(host), there.of(subject.expected));
    host = trial.random(here.room());  // allowed as soon as the upload has returned
    trial.expect(subject, "uploading " + there.text());

    Data expected = host;
    put(there.of(subject.expected), here.of(expected));
    if (const auto why = copy_by(trial, route, there.of(subject.buffer), here.of(host))) throw NotOffered(*why);
    expect_same(host, expected, "downloading " + there.text());
  }
}

void between_buffers(Trial& trial, mf::Memory from, mf::Memory to) {
  const bool by_engine = from != mf::Memory::shared && to == mf::Memory::device;
  for (const Extent there : extents(by_engine)) {
    const Extent here{there.offset % 11, there.size};
    Subject destination = trial.subject(to, there.room());
    for (const mf::Route route : all_routes) {
      if (there.size == large_extent.size && route != mf::Route::none) continue;
      Subject source = trial.subject(from, here.room());
      if (copy_by(trial, route, here.of(source.buffer), there.of(destination.buffer))) continue;
      put(here.of(source.expected), there.of(destination.expected));
      const std::string how = route == mf::Route::none ? "" : ", forced to be " + std::string(to_string(route));
      trial.expect(destination, "copying " + there.text() + how);
    }
  }
}

void within_one_buffer(Trial& trial) {
  for (const Extent low : odd_extents) {
    const Extent high{low.offset + low.size, low.size};
    Subject subject = trial.subject(mf::Memory::device, high.room());
    trial.stream.copy(low.of(subject.buffer), high.of(subject.buffer));
    put(low.of(subject.expected), high.of(subject.expected));
    trial.expect(subject, "copying " + high.text());
  }
}

void to_another_device_and_back(Trial& trial, const mf::Device& other) {
  for (const Extent extent : odd_extents) {
    Subject source = trial.subject(mf::Memory::device, extent.room());
    Subject destination = trial.subject(mf::Memory::device, extent.room());
    const Buffer away = other.allocate<std::byte>(extent.size);
    trial.stream.copy(extent.of(source.buffer), away);
    trial.stream.copy(away, extent.of(destination.buffer));
    put(extent.of(source.expected), extent.of(destination.expected));
    trial.expect(destination, "copying " + extent.text());
  }
}

/// The next of the same back end. It is opened by name, since listing devices would start every other driver too.
mf::Device peer_of(const mf::DeviceInfo& device) {
  const std::string backend(to_string(device.backend));
  const bool is_first = device.name == backend || device.name == backend + ":0";
  try {
    return mf::Device::open(backend + (is_first ? ":1" : ":0"));
  } catch (const mf::Error& error) {
    throw NotOffered(error.what());
  }
}

}  // namespace

void add_copy_cases(std::vector<Case>& cases) {
  for (const mf::Memory memory : all_memories) {
    for (const mf::Route route : all_routes) {
      const std::string how(route == mf::Route::none ? "automatic" : to_string(route));
      cases.push_back(
          {"route/" + name_of(memory) + "/" + how, [=](Trial& t) { upload_and_download(t, memory, route); }});
    }
  }
  for (const mf::Memory from : all_memories) {
    for (const mf::Memory to : all_memories) {
      cases.push_back({"copy/" + name_of(from) + "/" + name_of(to), [=](Trial& t) { between_buffers(t, from, to); }});
    }
  }
  cases.push_back({"copy/within_one_buffer", within_one_buffer});
  cases.push_back({"copy/via_host_device", [](Trial& t) { to_another_device_and_back(t, mf::Device::open("host")); }});
  cases.push_back({"copy/via_peer_device", [](Trial& t) { to_another_device_and_back(t, peer_of(t.device.info())); }});
}

}  // namespace cli
