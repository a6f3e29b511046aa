#include "base/os/pci.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

TEST(Pci, ACardIsAVendorsDisplayControllerOrAccelerator) {
  const std::filesystem::path devices = testing::TempDir() + "pci-" + std::to_string(getpid());
  const auto plug = [&](const char* slot, const char* vendor, const char* kind) {
    std::filesystem::create_directories(devices / slot);
    std::ofstream(devices / slot / "vendor") << vendor << '\n';
    std::ofstream(devices / slot / "class") << kind << '\n';
  };
  EXPECT_FALSE(mfy::has_card_of(0x10DE, devices));
  plug("0000:01:00.1", "0x10de", "0x040300");  // a sound card
  plug("0000:02:00.0", "0x1002", "0x120000");
  EXPECT_FALSE(mfy::has_card_of(0x10DE, devices));
  EXPECT_TRUE(mfy::has_card_of(0x1002, devices));
  plug("0000:01:00.0", "0x10de", "0x030200");
  EXPECT_TRUE(mfy::has_card_of(0x10DE, devices));
  std::filesystem::remove_all(devices);
}
