// Imports: one program is right under all three policies.
#include <thread>

#include "conformance/pin_system.hpp"

namespace {

using mf::Sharing;

/// Where the device would never share, `require` overrides its rule. sim shares in another way for each policy.
class Imports : public EveryDevice, public testing::WithParamInterface<Sharing> {
 protected:
  Imports() {
    if (info.backend == mf::Backend::sim) {
      using Way = mf::sim::Sharing;
      mf::sim::configure(device, {.sharing = GetParam() == Sharing::require ? Way::coherent : Way::private_copy});
      info = device.info();
    }
    options.sharing = GetParam();
    options.assume_shared = GetParam() == Sharing::require && info.import_support == mf::ImportSupport::none;
    randomise(home, 1);
  }

  bool shares() const {
    return GetParam() == Sharing::require ||
           (GetParam() == Sharing::prefer && info.import_support == mf::ImportSupport::fast);
  }
  template <class T>
  mf::Buffer<T> bind(std::span<T> range) const {
    return device.import_host(range, options);
  }
  /// What a copy on the device reads from the import.
  template <class T>
  Bytes seen_by_device(const mf::Buffer<T>& import) const {
    const auto on_device = device.allocate<Byte>(import.size());
    stream.copy(import, on_device);
    return download(stream, on_device);
  }

  mf::ImportOptions options;
  MappedPages pages{6 * page};
  const std::span<Byte> home = pages.span(page, 4 * page);
  const Bytes original = random_bytes(4 * page, 1);
};

TEST_P(Imports, StartWithTheHomesContentsAndTakeDeviceMemoryOnlyAsATwin) {
  const auto bound = bind(home);
  EXPECT_EQ(bound.zero_copy(), shares());
  EXPECT_EQ(bound.memory(), mf::Memory::device);
  EXPECT_EQ(device.stats().device.live, shares() ? 0 : home.size());
  EXPECT_TRUE(same_bytes(seen_by_device(bound), original));
  EXPECT_TRUE(bind(std::span<Byte>()).empty());
}

TEST_P(Imports, PublishAndFetchJustTheSliceTheyAreGiven) {
  const auto bound = bind(home);
  Bytes expected = original;
  std::memset(&home[5], 1, 1000);
  std::memset(&expected[5], 1, 1000);
  EXPECT_EQ(stream.publish(bound.slice(5, 1000)).route == mf::Route::none, shares());
  stream.fill(bound.slice(page + 3, 77), 2);
  stream.fill(bound.last(9), 3);
  std::memset(&expected[page + 3], 2, 77);
  EXPECT_EQ(stream.fetch(bound.slice(page + 3, 77)).route == mf::Route::none, shares());
  stream.sync();
  EXPECT_TRUE(same_bytes(home.first(3 * page), std::span(expected).first(3 * page)));
  std::memset(&expected[4 * page - 9], 3, 9);
  EXPECT_TRUE(same_bytes(seen_by_device(bound), expected));
  EXPECT_EQ(stream.publish(bound.first(0)).route, mf::Route::none);
}

TEST_P(Imports, OfALiveImportShareItAndOverwriteNoResults) {
  const auto first = bind(home);
  std::memset(home.data(), 4, home.size());
  stream.publish(first);
  const auto second = bind(home);
  EXPECT_TRUE(all_bytes_are(seen_by_device(second), 4));
  stream.fill(first, 9);
  const auto nested = bind(home.subspan(13, 50));
  EXPECT_EQ(nested.c_handle().allocation, first.c_handle().allocation);
  EXPECT_TRUE(all_bytes_are(seen_by_device(nested), 9));
}

TEST_P(Imports, AreFoundByAnyPartOfTheirHomeWhileAHandleLives) {
  auto bound = bind(home);
  auto part = device.find_import(home.subspan(7, 3));
  EXPECT_TRUE(same_bytes(seen_by_device(part.value()), std::span(original).subspan(7, 3)));
  EXPECT_FALSE(device.find_import(pages.span(page - 1, 2)) || device.find_import(pages.span(5 * page - 1, 2)));
  bound = {};
  EXPECT_EQ(device.find_import(home)->size(), home.size());
  part.reset();
  EXPECT_FALSE(device.find_import(home));
}

TEST_P(Imports, TurnACopyWithTheirOwnHomeIntoAPublishOrFetchThatWaits) {
  const auto bound = bind(home);
  std::memset(home.data(), 6, home.size());
  EXPECT_EQ(stream.copy(home, bound).route == mf::Route::none, shares());
  stream.fill(bound.first(page), 8);
  EXPECT_EQ(stream.copy(bound, home).route == mf::Route::none, shares());
  EXPECT_TRUE(all_bytes_are(home.first(page), 8));
  EXPECT_TRUE(all_bytes_are(home.subspan(page), 6));
  stream.fill(bound, 5);
  EXPECT_EQ(stream.copy(bound, device.borrow(home)).route == mf::Route::none, shares());
  stream.sync();
  EXPECT_TRUE(all_bytes_are(home, 5));
  EXPECT_FAILS(overlap, stream.copy(home.subspan(1, 100), bound.first(100)));
  EXPECT_FAILS(overlap, stream.copy(bound.first(100), home.subspan(99, 100)));
}

TEST_P(Imports, ReallyCopyToAndFromAnyOtherAddress) {
  const auto bound = bind(home);
  const Bytes other = random_bytes(home.size(), 2);
  EXPECT_NE(stream.copy(other, bound).route, mf::Route::none);
  EXPECT_TRUE(same_bytes(download(stream, bound), other));
  stream.fetch(bound);
  stream.sync();
  EXPECT_TRUE(same_bytes(home, other));
}

TEST_P(Imports, MapAtTheirHome) {
  const auto bound = bind(home);
  stream.fill(bound, 3);
  {
    const auto view = stream.map(bound.slice(10, 20));
    ASSERT_EQ(view.data(), &home[10]);
    EXPECT_TRUE(all_bytes_are(home.subspan(10, 20), 3));
    view[1] = 4;
    EXPECT_FAILS(busy, stream.publish(bound));
  }
  EXPECT_EQ(seen_by_device(bound)[11], 4);
}

TEST_P(Imports, ThatAreReadOnlyRefuseEveryWrite) {
  const ReadOnlyFile file(original);
  for (const bool by_mapping : {false, true}) {
    const std::span<Byte> range = by_mapping ? file.span() : home;
    mfy_import_options c{};
    c.struct_size = sizeof c;
    c.sharing =
        by_mapping && GetParam() == Sharing::require ? MFY_SHARING_PREFER : static_cast<mfy_sharing>(GetParam());
    c.assume_shared = options.assume_shared;
    c.read_only = !by_mapping;
    std::array<mf::Buffer<Byte>, 2> twice;
    for (auto& bound : twice) {
      mfy_buffer made;
      ASSERT_EQ(mfy_import_host(device.c_handle(), range.data(), range.size(), &c, &made), MFY_OK) << mfy_last_error();
      bound = mf::Buffer<Byte>::from_c(made);
    }
    const auto& bound = twice[1];
    EXPECT_TRUE(bound.read_only());
    stream.publish(bound);
    EXPECT_FAILS(read_only, stream.fill(bound, 0));
    EXPECT_FAILS(read_only, stream.copy(original, bound));
    EXPECT_FAILS(read_only, stream.fetch(bound));
    EXPECT_FAILS(read_only, stream.copy(bound, range));
    EXPECT_FAILS(read_only, stream.map(bound));
    EXPECT_TRUE(same_bytes(seen_by_device(bound), original));
    EXPECT_EQ(stream.map_read(bound).data(), range.data());
  }
  const auto constant = bind(std::span<const Byte>(home));
  EXPECT_FAILS(read_only, bind(home.first(page)), "read-only import");
}

TEST_P(Imports, RefuseOverlapAndConflictingPoliciesAndChangeNothing) {
  const auto bound = bind(home);
  const mf::Stats before = device.stats();
  for (const auto range : {pages.span(0, 2 * page), pages.span(4 * page), pages.span()}) {
    EXPECT_FAILS(import_refused, bind(range), "overlap", "16384");
    const bool can_share = info.import_support != mf::ImportSupport::none;
    EXPECT_EQ(device.check_import(range)->reason,
              can_share ? mf::RefusalReason::overlap : mf::RefusalReason::cannot_share);
  }
  EXPECT_FAILS(import_refused, device.import_host(home, {.sharing = shares() ? Sharing::never : Sharing::require}));
  EXPECT_EQ(device.check_import(home.subspan(1, 2)).has_value(), !shares());
  EXPECT_EQ(device.stats().device, before.device);
  EXPECT_EQ(device.stats().pinned, before.pinned);
  EXPECT_EQ(bind(pages.span(0, page)).size(), page) << "a neighbour is no overlap";
}

TEST_P(Imports, RefuseMemoryThatIsNotThere) {
  ASSERT_EQ(mprotect(&home[page], page, PROT_NONE), 0);
  EXPECT_FAILS(invalid_argument, bind(home), "may not be read");
  mfy_buffer made{};
  mfy_refusal refusal;
  EXPECT_EQ(mfy_import_host(device.c_handle(), nullptr, page, nullptr, &made), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(mfy_import_host(device.c_handle(), home.data(), UINT64_MAX, nullptr, &made), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(mfy_find_import(device.c_handle(), home.data(), UINT64_MAX, &made), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(mfy_check_import(device.c_handle(), home.data(), UINT64_MAX, &refusal), MFY_ERROR_INVALID_ARGUMENT);
  EXPECT_FAILS(invalid_argument, stream.publish(device.allocate<Byte>(1)), "import");
  EXPECT_FALSE(device.find_import(home.first(1)));
}

TEST_P(Imports, FinishTheirWorkAtTheLastDropOrKeepTheirOwner) {
  auto bound = bind(home);
  stream.fill(bound, 1);
  stream.fetch(bound);
  bound = {};
  EXPECT_TRUE(all_bytes_are(home, 1));
  EXPECT_FALSE(device.find_pinned(home.data()));

  options.owner = std::make_shared<int>();
  bound = bind(home);
  const std::weak_ptr<const void> watched = std::exchange(options.owner, nullptr);
  stream.fill(bound, 2);
  stream.fetch(bound);
  EXPECT_FALSE(watched.expired());
  bound = {};
  stream.sync();
  EXPECT_TRUE(watched.expired());
  EXPECT_TRUE(all_bytes_are(home, 2));
}

TEST_P(Imports, OfOneHomeFromTwoThreadsAreOneImport) {
  for (int round = 0; round < 20; ++round) {
    mf::Buffer<Byte> theirs;
    std::thread other([&] { theirs = bind(home); });
    const auto ours = bind(home);
    other.join();
    ASSERT_EQ(ours.c_handle().allocation, theirs.c_handle().allocation);
  }
}

std::string policy_name(const testing::TestParamInfo<Sharing>& policy) {
  return std::array{"require", "prefer", "never"}.at(policy.index);
}

INSTANTIATE_TEST_SUITE_P(, Imports, testing::Values(Sharing::require, Sharing::prefer, Sharing::never), policy_name);

}  // namespace
