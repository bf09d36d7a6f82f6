// Text forms, against the C library and OpenSSL where they have the same.
#include "base/text.hpp"

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <openssl/evp.h>

#include <random>

#include "base/address.hpp"
#include "base/base64.hpp"
#include "base/log.hpp"
#include "mqtt/topic.hpp"

namespace ternmq {
namespace {

TEST(TopicName, EveryByteCountsInEveryPlace) {
  for (const std::size_t size : {1, 7, 8, 9, 16, 21}) {
    for (std::size_t at = 0; at < size; ++at) {
      for (int byte = 0; byte < 256; ++byte) {
        std::string name(size, at % 2 == 0 ? ',' : '~');
        name[at] = static_cast<char>(byte);
        const bool is_good = byte >= ' ' && byte <= '~' && byte != '+' && byte != '#';
        ASSERT_EQ(mqtt::check_topic_name(name) == nullptr, is_good) << quote(name);
      }
    }
  }
}

TEST(Address, ParsesWhatTheCLibraryDoesAndReadsItsOwnOutput) {
  std::mt19937 random(1);
  const std::vector<std::string> pieces{":", ":",     "::", "0:",      "1:",   "fF00:", "0",
                                        "1", "12345", ".",  "1.2.3.4", "255.", "256",   "01"};
  int valid = 0;
  for (int i = 0; i < 200'000; ++i) {
    std::string text;
    for (std::size_t count = 1 + random() % 9; count > 0; --count) {
      text += pieces[random() % pieces.size()];
    }
    Address theirs = Address::v4({});
    const bool is_address = inet_pton(AF_INET, text.c_str(), &theirs.bytes[12]) == 1 ||
                            inet_pton(AF_INET6, text.c_str(), theirs.bytes.data()) == 1;
    ASSERT_EQ(parse_address(text), is_address ? std::optional{theirs} : std::nullopt) << text;
    ASSERT_TRUE(!is_address || parse_address(to_string(theirs)) == theirs) << text;
    valid += is_address ? 1 : 0;
  }
  EXPECT_GT(valid, 1000);
  for (const char* text : {"::", "::1", "1::", "1:0:2::3:0:4", "1:0:2:3:4:5:6:7", "1::2:0:0:3:4", "10.0.0.1"}) {
    const std::string standard = to_string(parse_address(text).value_or(Address{}));
    EXPECT_EQ(standard, text);
  }
}

TEST(Address, ANetworkHoldsItsOwnFamilyOnly) {
  const auto holds = [](const char* network, const char* address) {
    return parse_network(network).value_or(Network{}).contains(parse_address(address).value_or(Address{}));
  };
  EXPECT_TRUE(holds("10.0.0.0/23", "10.0.1.255") && holds("0.0.0.0/0", "1.2.3.4") && holds("fd00::/9", "fd7f::1"));
  EXPECT_FALSE(holds("10.0.0.0/23", "10.0.2.0") || holds("::/0", "1.2.3.4") || holds("0.0.0.0/0", "::2") ||
               holds("fd00::/9", "fd80::"));
  for (const char* bad : {"10.0.0.1/24", "10.0.0.0/33", "::/129", "10.0.0.0/", "10.0.0/24", "host"}) {
    EXPECT_FALSE(parse_network(bad)) << bad;
  }
}

TEST(Base64, AgreesWithOpenssl) {
  std::vector<std::uint8_t> bytes;
  for (std::mt19937 random(2); bytes.size() < 70; bytes.push_back(static_cast<std::uint8_t>(random()))) {
    std::array<std::uint8_t, 100> theirs{};
    const auto size =
        static_cast<std::size_t>(EVP_EncodeBlock(theirs.data(), bytes.data(), static_cast<int>(bytes.size())));
    EXPECT_EQ(encode_base64(bytes), to_text(Bytes(theirs).first(size)));
    EXPECT_EQ(decode_base64(encode_base64(bytes)), bytes);
  }
  EXPECT_FALSE(decode_base64("abc") || decode_base64("a===") || decode_base64("ab!d"));
}

TEST(Text, CleanUtf8HasNoControlSurrogateOrOverlongForm) {
  for (const char* good : {"", "plain", "\u00A0\u07FF\u0800\uD7FF\uE000\uFEFF\uFFFD", "\U00010000\U0010FFFD"}) {
    EXPECT_TRUE(is_clean_utf8(good)) << good;
  }
  for (const char* bad : {"\t", "\x7F", "\xC2\x9F", "\xC1\xBF", "\xE0\x9F\xBF", "\xF0\x8F\xBF\xBF", "\xED\xBF\xBF",
                          "\xEF\xB7\x90", "\xEF\xBF\xBE", "\xF4\x90\x80\x80", "\x80", "\xC3", "\xC3("}) {
    EXPECT_FALSE(is_clean_utf8(bad)) << quote(bad);
  }
}

TEST(Text, QuotedTextCannotForgeALogLine) {
  EXPECT_EQ(quote("a\"\\\n\x1B[0m\xFF\u00E9"), "\"a\\\"\\\\\\x0a\\x1b[0m\\xff\u00E9\"");
  EXPECT_LT(quote(std::string(100'000, '\n')).size(), 300);
}

TEST(Topic, AFilterCoversOnlyFiltersThatMatchNoMore) {
  for (const auto& [wide, narrow] :
       {std::pair{"a/#", "a"}, {"a/#", "a/+/#"}, {"a/+", "a/+"}, {"#", "+/b"}, {"+/+", "/"}}) {
    EXPECT_TRUE(mqtt::covers(wide, narrow)) << wide << " " << narrow;
  }
  for (const auto& [wide, narrow] :
       {std::pair{"a/+", "a/#"}, {"a/b", "a/+"}, {"a/+/#", "a/#"}, {"#", "$SYS/#"}, {"a", "a/"}}) {
    EXPECT_FALSE(mqtt::covers(wide, narrow)) << wide << " " << narrow;
  }
}

TEST(ThrottledLog, PassesABurstAndThenCountsWhatItLeftOut) {
  struct Lines final : LogSink {
    [[nodiscard]] bool wants(LogLevel /*level*/) const override { return true; }
    void write(LogLevel /*level*/, std::string_view line) override { all.emplace_back(line); }
    std::vector<std::string> all;
  } lines;
  ThrottledLog log(lines);
  const RunTime start{std::chrono::hours{1}};
  for (int i = 0; i < 1000; ++i) {
    log.warn(start, [] { return "again"; });
  }
  log.warn(start + std::chrono::seconds{1}, [] { return "later"; });
  EXPECT_EQ(lines.all.size(), 51);
  EXPECT_EQ(lines.all.back(), "later (950 similar lines were left out)");
}

}  // namespace
}  // namespace ternmq
