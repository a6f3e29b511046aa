#include "base/settings.hpp"

#include <gtest/gtest.h>

#include <cstdlib>

#include "base/failure.hpp"

namespace {

TEST(Settings, SizesAreReadAsPeopleTypeThem) {
  const std::pair<const char*, mfy::Size> cases[] = {{"0", 0},
                                                     {"4096", 4096},
                                                     {"010", 10},
                                                     {"4096B", 4096},
                                                     {"4096 bytes", 4096},
                                                     {"64k", 64 * mfy::kib},
                                                     {"512MiB", 512 * mfy::mib},
                                                     {"512 mb", 512 * mfy::mib},
                                                     {"512Mi", 512 * mfy::mib},
                                                     {"2G", 2 * mfy::gib},
                                                     {" 2G\r\n", 2 * mfy::gib},
                                                     {"\"2G\"", 2 * mfy::gib},
                                                     {"'2 GiB'", 2 * mfy::gib},
                                                     {"2\u00A0GiB", 2 * mfy::gib},
                                                     {"1.5G", 1536 * mfy::mib},
                                                     {".5G", 512 * mfy::mib},
                                                     {"0.1K", 102},
                                                     {"3T", 3072 * mfy::gib},
                                                     {"Unlimited", mfy::unlimited}};
  for (const auto& [typed, bytes] : cases) EXPECT_EQ(mfy::parse_size(typed), bytes) << typed;
}

TEST(Settings, MalformedAndAmbiguousSizesAreRefused) {
  for (const char* typed : {"",
                            "G",
                            ".G",
                            "-1",
                            "1.024",
                            "1,024",
                            "1,5G",
                            "1 024",
                            "1.G",
                            "1.2.3M",
                            "1e9",
                            "0x10",
                            "50%",
                            "2GG",
                            "2G 512M",
                            "2Gbit",
                            "\"2G",
                            "lots",
                            "18446744073709551616",
                            "16777216T"}) {
    EXPECT_EQ(mfy::parse_size(typed), std::nullopt) << typed;
  }
}

TEST(Settings, ABlankVariableIsUnsetAndAMalformedOneIsNamed) {
  constexpr const char* name = "MEMFERRY_SETTING_UNDER_TEST";
  const auto complaint = [](const auto& read) -> std::string {
    try {
      read();
    } catch (const mfy::Failure& failure) {
      return failure.what();
    }
    return {};
  };
  setenv(name, " ", 1);
  EXPECT_EQ(mfy::size_setting(name), std::nullopt);
  setenv(name, " 3 ", 1);
  EXPECT_EQ(mfy::count_setting(name), 3U);
  setenv(name, "Try", 1);
  EXPECT_EQ(mfy::choice_setting(name, {"off", "try"}), 1);
  setenv(name, "0", 1);
  EXPECT_EQ(complaint([] { mfy::count_setting(name); }), mfy::text(name, "='0' is not a whole number above zero"));
  EXPECT_EQ(complaint([] { mfy::choice_setting(name, {"off", "try"}); }),
            mfy::text(name, "='0' is not one of off, try"));
  unsetenv(name);
}

}  // namespace
