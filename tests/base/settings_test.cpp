#include "base/settings.hpp"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/error.hpp"
#include "base/units.hpp"

namespace pmembb {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

Settings with(std::string_view name, std::string_view text) {
  Settings settings;
  setting_named(name).assign("KEY", text, settings);
  return settings;
}

TEST(Settings, SizesAsPeopleTypeThem) {
  for (const char* text :
       {"2G", "2g", " 2 GiB ", "2gb", "2048M", "2147483648", "2.0Gi", "\"2G\"", "2G\r\n", "\t2097152 kB"}) {
    EXPECT_EQ(with("size", text).size, 2 * kGiB) << text;
  }
  EXPECT_EQ(with("size", "1.5GiB").size, 3 * kGiB / 2);
  EXPECT_EQ(with("size", "Auto").size, 0);
}

TEST(Settings, NonsenseSizesNameTheKeyAndWhatItAccepts) {
  for (const char* text :
       {"lots", "-1G", "0", "4K", "1,5G", "2GG", "2 G B x", "1e30", "nan", "inf", "1048576.5", "G"}) {
    EXPECT_THAT([&] { with("size", text); }, ThrowsMessage<Error>(AllOf(HasSubstr("KEY"), HasSubstr("256M")))) << text;
  }
}

TEST(Settings, AsTheyStandInAParameterFile) {
  EXPECT_EQ(with("drain", "manual  # for now").drain, DrainMode::kManual);
  EXPECT_EQ(with("size", "\u00a0 '2G'\u00a0# a quarter").size, 2 * kGiB);
  EXPECT_EQ(with("path", "/pools/job #7").path, "/pools/job #7");
  EXPECT_THROW(with("size", "#2G"), Error);
}

TEST(Settings, ChoicesIgnoreCaseAndBlanks) {
  EXPECT_EQ(with("drain", " Background ").drain, DrainMode::kBackground);
  EXPECT_EQ(with("consistency", "MPI").consistency, Consistency::kMpi);
  EXPECT_EQ(with("report", "1").report, ReportFormat::kText);
  EXPECT_EQ(with("report", "JSON").report, ReportFormat::kJson);
  EXPECT_EQ(with("drain_rate", "200 MiB/s").drain_rate, 200 * kMiB);
  for (const char* text : {"False", "no", "0", "OFF", "disable"}) EXPECT_FALSE(with("enable", text).enable) << text;
  EXPECT_THROW(with("drain", "syncs"), Error);
  EXPECT_THROW(with("enable", "maybe"), Error);
}

TEST(Settings, RedundancyIsASmallWholeNumber) {
  const auto parsed = [](std::string_view text) {
    Settings settings{.redundancy = 9};
    failure_of([&] { setting_named("redundancy").assign("key", text, settings); });
    return settings.redundancy;
  };
  for (const char* text : {"2", " 2 ", "'2'", "+2", "02", "2.0", "2 # two nodes"}) EXPECT_EQ(parsed(text), 2) << text;
  for (const char* text : {"0", "None", "off"}) EXPECT_EQ(parsed(text), 0) << text;
  for (const char* text : {"3", "-1", "1.5", "nan", "1K", "", "yes"}) EXPECT_EQ(parsed(text), 9) << text;
}

TEST(Settings, PathsBecomeAbsolute) {
  EXPECT_EQ(with("path", " /mnt/pmém 0/ ").path, "/mnt/pmém 0");
  EXPECT_EQ(with("path", "pool").path, std::filesystem::current_path() / "pool");
}

TEST(Settings, WhatIsShownCanBeTypedAgain) {
  for (const Setting& setting : setting_table())
    EXPECT_EQ(setting.show(with(setting.name, setting.show({}))), setting.show({}));
}

// On a failure, paste the expected rows into the page.
TEST(Settings, TheManualHasTheTable) {
  std::stringstream page;
  page << std::ifstream(PMEMBB_SOURCE_DIR "/docs/settings.md").rdbuf();
  std::string rows;
  for (const Setting& setting : setting_table()) {
    const char* scope = std::array{"parameter", "both", "hint"}.at(static_cast<size_t>(setting.scope));
    const std::string initial = setting.scope == Setting::Scope::kHint ? "" : setting.show({});
    rows += fmt::format("| `{}` | {} | {} | {} | {}. |\n", setting.name, scope, initial, setting.accepts, setting.help);
  }
  EXPECT_NE(page.str().find(rows), std::string::npos) << rows;
}

TEST(Durations, NeedTheirUnit) {
  for (const char* text :
       {"36h", " 36 Hours ", "36hrs", "1.5d", "1.5 days", "2160m", "2160 mins", "129600s", "129600 sec"})
    EXPECT_EQ(parse_duration(text), 129600 * kSecond) << text;
  EXPECT_EQ(parse_duration("2w"), parse_duration("14d"));
  EXPECT_EQ(parse_duration("0"), 0);
  for (const char* text : {"", "7", "d", "-1d", "5ms", "1 month", "1d2h", "1,5d", "nan s", "1e30w"})
    EXPECT_EQ(parse_duration(text), std::nullopt) << text;
}

TEST(Quote, KeepsTextAsText) {
  EXPECT_EQ(quote("é $(x) `y` \\"), "'é $(x) `y` \\'");
  EXPECT_EQ(quote("it's"), R"($'it\'s')");
  EXPECT_EQ(quote("a\n\x1b[2J\\"), R"($'a\x0a\x1b[2J\\')");
  EXPECT_EQ(quote("\xc2\x9b\xff"), R"($'\xc2\x9b\xff')");
}

}  // namespace
}  // namespace pmembb
