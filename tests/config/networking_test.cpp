// IPv6 and name servers under [network], and which addresses a unikernel's listener serves.
#include "config/validate/networking.hpp"

#include <gtest/gtest.h>

#include "support/memory_files.hpp"

namespace ternmq::test {
namespace {

Loaded load_network(const std::string& lines) {
  return load(
      {{"ternmq.toml",
        "[network]\n" + lines +
            "\n[[listener]]\nport = 1883\ntransport = 'plain'\nlogin = 'anonymous'\nallow_from = ['10.0.0.0/8']"}});
}

TEST(Networking, Ipv6AloneMayBeStatic) {
  const Loaded loaded = load_network(
      "mode = 'static'\naddress6 = '2001:0DB8::7/128'\ngateway6 = 'FE80::1'\ndns = ['2001:db8:0::53', '192.0.2.53']");
  ASSERT_EQ(loaded.errors, "");
  EXPECT_EQ(loaded.config.network.address6, "2001:db8::7/128");
  EXPECT_EQ(loaded.config.network.gateway6, "fe80::1");
  EXPECT_EQ(loaded.config.network.dns, (std::vector<std::string>{"2001:db8::53", "192.0.2.53"}));
}

TEST(Networking, EachMistakeIsNamed) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"ipv6 = 'static'", ":2: ipv6 is static, but there is no address6"},
      {"ipv6 = 'off'\naddress6 = '2001:db8::7/64'", ":3: address6 has no effect while ipv6 is off"},
      {"address6 = '2001:db8::7'", "has no prefix\n  fix: add its length, as in 2001:db8::7/64"},
      {"address6 = '2001:db8::7/129'", "is not an IPv6 address with a prefix"},
      {"address6 = '::ffff:10.0.0.7/120'", "is not an IPv6 address with a prefix"},
      {"address6 = 'fe80::7/64'", "is link-local"},
      {"address6 = 'ff02::1/64'", "is not a valid host address"},
      {"address6 = '::1/128'", "is not a valid host address"},
      {"address6 = '2001:db8::7/64'\nmtu = 1279", "too small for IPv6"},
      {"gateway6 = 'fe80::1'", "has no effect without address6"},
      {"address6 = '2001:db8::7/64'\ngateway6 = 'fe80::1%eth0'", ":3: gateway6 \"fe80::1%eth0\" is not a router's"},
      {"address6 = '2001:db8::7/64'\ngateway6 = '2001:db8::7'", "is the machine's own address"},
      {"dns = ['dns.example']", "is not another machine's address"},
      {"dns = ['127.0.0.53']", "is not another machine's address"},
      {"ipv6 = 'off'\ndns = ['2001:db8::53']", "needs IPv6, which is off"},
      {"dns = ['10.0.0.1', '10.0.0.2', '10.0.0.3', '10.0.0.4', '10.0.0.5']", "more than 4"},
  };
  for (const auto& [lines, message] : mistakes) {
    const std::string errors = load_network(lines).errors;
    EXPECT_TRUE(errors.contains(message)) << lines << "\n-- gave --\n" << errors;
  }
}

TEST(Networking, BindAndFamilyChooseTheAddresses) {
  const auto served = [](const config::Listener& listener) {
    std::string found;
    for (const std::string address : {"192.0.2.7", "2001:db8::7", "fe80::7"}) {
      found += config::listens_on(listener, parse_address(address).value()) ? address + " " : "";
    }
    return found;
  };
  EXPECT_EQ(served({}), "192.0.2.7 2001:db8::7 fe80::7 ");
  EXPECT_EQ(served({.bind = {"0.0.0.0"}}), "192.0.2.7 ");
  EXPECT_EQ(served({.bind = {"::"}}), "2001:db8::7 fe80::7 ");
  EXPECT_EQ(served({.bind = {"ip6-localhost", "::1", "2001:db8::7", "192.0.2.8"}}), "2001:db8::7 ");
  EXPECT_EQ(served({.bind = {"broker.example"}, .family = config::Family::ipv4}), "192.0.2.7 ");
  EXPECT_EQ(served({.family = config::Family::ipv6}), "2001:db8::7 fe80::7 ");
  EXPECT_EQ(served({.path = "mqtt.socket"}), "");
}

TEST(Networking, AUnixSocketStaysClosedAndTheTwoVersionsMayShareAPort) {
  config::Config config;
  config.listeners = {{.path = "mqtt.socket"}};
  config::Report alone;
  config::check_listeners_without_host(config, {}, alone);
  ASSERT_EQ(alone.errors.size(), 1);
  EXPECT_TRUE(alone.errors[0].what.starts_with("no listener can be reached"));

  config.listeners.push_back({.port = 1883, .bind = {"0.0.0.0"}});
  config.listeners.push_back({.port = 1883, .bind = {"::"}});
  config::Report apart;
  config::check_listeners_without_host(config, {}, apart);
  EXPECT_TRUE(apart.errors.empty());
  ASSERT_EQ(apart.warnings.size(), 1);
  EXPECT_TRUE(apart.warnings[0].what.starts_with("the socket \"mqtt.socket\" stays closed"));

  config.listeners.back().bind.clear();
  config::Report overlapping;
  config::check_listeners_without_host(config, {}, overlapping);
  ASSERT_EQ(overlapping.errors.size(), 1);
  EXPECT_TRUE(overlapping.errors[0].what.starts_with("port 1883 is already used"));
}

}  // namespace
}  // namespace ternmq::test
