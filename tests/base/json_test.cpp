#include "base/json.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>

namespace ternmq {
namespace {

TEST(JsonText, KeepsTheOrderAndTheTypesOfMembers) {
  const Json value{{"z", UINT64_MAX}, {"y", -1}, {"x", true}, {"w", "1"}, {"v", Json::array()}, {"u", Json::object()}};
  EXPECT_EQ(to_json_text(value), R"({"z":18446744073709551615,"y":-1,"x":true,"w":"1","v":[],"u":{}})");
}

TEST(JsonText, EscapesControlCharacters) {
  EXPECT_EQ(to_json_text(std::string("\0\n\x1b\x7f\"\\", 6)), R"("\u0000\n\u001b\u007f\"\\")");
  EXPECT_EQ(to_json_text("\xc2\x9b"), R"("\u009b")");
  EXPECT_EQ(to_json_text(Json{{"\x1b", 1}}), R"({"\u001b":1})");
}

TEST(JsonText, KeepsValidUtf8) {
  const std::string text = "é∞\xf0\x9f\x90\xa6";
  EXPECT_EQ(Json::parse(to_json_text(text), nullptr, false), Json(text));
}

TEST(JsonText, ReplacesInvalidUtf8) {
  EXPECT_EQ(to_json_text("x\xffy"), R"("x\ufffdy")");
  EXPECT_EQ(to_json_text("x\xe2\x88"), R"("x\ufffd")");
  EXPECT_EQ(to_json_text(Json{{"\x9b", 1}}), R"({"\ufffd":1})");
}

TEST(JsonText, AnyTwoBytesGivePrintableAsciiThatParses) {
  for (unsigned pair = 0; pair <= UINT16_MAX; ++pair) {
    const std::string text = to_json_text(std::string{static_cast<char>(pair >> 8), static_cast<char>(pair)});
    ASSERT_TRUE(std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; })) << pair;
    ASSERT_TRUE(Json::accept(text)) << pair;
  }
}

}  // namespace
}  // namespace ternmq
