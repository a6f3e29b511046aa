// What only a C caller can do, or do wrong. tests/install has a program in C itself.
#include "support/fixtures.hpp"

namespace {

class CApi : public EveryDevice {
 protected:
  mfy_device* const c_device = device.c_handle();
  mfy_stream* const c_stream = stream.c_handle();
  const mf::Buffer<Byte> buffer = device.allocate<Byte>(30);
  const mfy_buffer c_buffer = buffer.c_handle();
  Bytes host = Bytes(30);
};

}  // namespace

#define EXPECT_STATUS(code, call, ...) EXPECT_FAILS(code, mf::detail::check(call), __VA_ARGS__)

TEST_F(CApi, NullPointersAreNamed) {
  mfy_buffer made;
  EXPECT_STATUS(invalid_argument, mfy_device_open("host", nullptr), "null");
  EXPECT_STATUS(invalid_argument, mfy_allocate(nullptr, 1, 1, nullptr, &made), "the device is null");
  EXPECT_STATUS(invalid_argument, mfy_allocate(c_device, 1, 1, nullptr, nullptr), "null");
  EXPECT_STATUS(invalid_argument, mfy_upload(nullptr, host.data(), 30, c_buffer, nullptr, nullptr),
                "the stream is null");
  EXPECT_STATUS(invalid_argument, mfy_download(c_stream, c_buffer, nullptr, 30, nullptr, nullptr), "null");
  EXPECT_STATUS(invalid_argument, mfy_fill(c_stream, c_buffer, nullptr, 1), "null");
  EXPECT_STATUS(invalid_argument, mfy_map(c_stream, c_buffer, MFY_MAP_READ, nullptr, nullptr), "null");
  EXPECT_STATUS(invalid_argument, mfy_device_get_info(c_device, nullptr), "null");
  EXPECT_EQ(mfy_upload(c_stream, nullptr, 0, mfy_buffer{}, nullptr, nullptr), MFY_OK);
  EXPECT_EQ(mfy_unmap(nullptr), MFY_OK);
}

TEST_F(CApi, SizesThatWrapOrReachOutsideAreRefused) {
  mfy_buffer made{nullptr, 7, 7};
  EXPECT_STATUS(out_of_range, mfy_allocate(c_device, 1ULL << 32, 1ULL << 32, nullptr, &made), "4294967296");
  EXPECT_STATUS(invalid_argument, mfy_allocate(c_device, 1, 0, nullptr, &made), "element size");
  EXPECT_STATUS(out_of_range, mfy_buffer_slice(c_buffer, UINT64_MAX, 2, &made), "18446744073709551615", "30 bytes");
  EXPECT_EQ(made.offset, 7U);
  const mfy_buffer forged{c_buffer.allocation, 1, 30};
  EXPECT_STATUS(out_of_range, mfy_upload(c_stream, host.data(), 30, forged, nullptr, nullptr), "offset 1");
  EXPECT_STATUS(out_of_range, mfy_upload(c_stream, host.data(), 30, {nullptr, 0, 30}, nullptr, nullptr));
  EXPECT_STATUS(invalid_argument, mfy_upload(c_stream, host.data(), UINT64_MAX, c_buffer, nullptr, nullptr), "wrap");
  EXPECT_STATUS(size_mismatch, mfy_fill(c_stream, c_buffer, host.data(), 4), "30 bytes", "4 bytes");
  EXPECT_STATUS(invalid_argument, mfy_fill(c_stream, c_buffer, host.data(), 0), "element size");
}

TEST_F(CApi, AReadOnlyDestinationIsRefused) {
  const auto lent = device.borrow(std::as_const(host));
  mfy_mapping* mapping = nullptr;
  void* data = nullptr;
  EXPECT_STATUS(read_only, mfy_copy(c_stream, c_buffer, lent.c_handle(), nullptr, nullptr), "30 bytes");
  EXPECT_STATUS(read_only, mfy_upload(c_stream, Bytes(30).data(), 30, lent.c_handle(), nullptr, nullptr));
  EXPECT_STATUS(read_only, mfy_fill(c_stream, lent.c_handle(), "x", 1));
  EXPECT_STATUS(read_only, mfy_map(c_stream, lent.c_handle(), MFY_MAP_OVERWRITE, &mapping, &data));
  stream.sync();
  EXPECT_TRUE(all_bytes_are(host, 0));
}

TEST_F(CApi, OptionsOfOtherReleasesAreReadByTheirSize) {
  struct {
    mfy_allocate_options known;
    std::uint64_t later;
  } options{};
  const auto memory_given = [&] {
    mfy_buffer made;
    mf::detail::check(mfy_allocate(c_device, 1, 1, &options.known, &made));
    return mf::Buffer<Byte>::from_c(made).memory();
  };
  EXPECT_EQ(memory_given(), mf::Memory::device);
  options.known.memory = MFY_MEMORY_PINNED;
  EXPECT_FAILS(invalid_argument, memory_given(), "struct_size 0");
  options.known.struct_size = offsetof(mfy_allocate_options, memory);
  EXPECT_EQ(memory_given(), mf::Memory::device);
  options.known.struct_size = sizeof options;
  EXPECT_EQ(memory_given(), mf::Memory::pinned);
  options.later = 1;
  EXPECT_FAILS(unsupported, memory_given(), mf::version());
  options = {{sizeof options, 0, 9, false, false, {}}, 0};
  EXPECT_FAILS(invalid_argument, memory_given(), "9 is not a value of mfy_memory");
}

TEST_F(CApi, AShorterOutputIsNotOverrun) {
  mfy_limits limits{offsetof(mfy_limits, staging_bytes), 0, 0, 5, 5};
  ASSERT_EQ(mfy_device_get_limits(c_device, &limits), MFY_OK);
  EXPECT_EQ(limits.pinned_bytes, MFY_UNLIMITED);
  EXPECT_EQ(limits.staging_bytes, 5U);
}

TEST_F(CApi, EveryStatusHasItsName) {
  EXPECT_STREQ(mfy_status_name(MFY_ERROR_IMPORT_REFUSED), "import_refused");
  EXPECT_STREQ(mfy_status_name(MFY_ERROR_FORKED), "forked");
  EXPECT_STREQ(mfy_status_name(MFY_ERROR_CANCELLED), "cancelled");
  EXPECT_STREQ(mfy_status_name(-1), "unknown");
  EXPECT_STREQ(mfy_route_name(99), "unknown");
}
