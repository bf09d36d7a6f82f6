// Bridges, as TOML, a mosquitto.conf and a blob hold them.
#include <gtest/gtest.h>

#include "config/blob/blob_body.hpp"
#include "config/schema/canonical.hpp"
#include "config/validate/bridge_rules.hpp"
#include "support/memory_files.hpp"

namespace ternmq::test {
namespace {

using config::Bridge;
using config::BridgeTopic;
using config::Direction;
using Texts = std::vector<std::string>;

Loaded load_with(const std::string& name, const std::string& text) {
  return load({{name, text},
               {"pem", "PEM"},
               {"empty", ""},
               {"password", "\xEF\xBB\xBF pass word\r\n\r\n"},
               {"lines", "a\nb\n"},
               {"trusted/0123abcd.0", "hashed"},
               {"trusted/other.crt", "not hashed"},
               {"/etc/ssl/certs/ca-certificates.crt", "system"}});
}

Loaded load_bridged(const std::string& text) {
  return load_with("ternmq.toml",
                   "[[listener]]\nport = 1\ntransport = 'plain'\nlogin = 'anonymous'\nallow_from = '::1'\n" + text);
}

Bridge conf_bridge(const std::string& text) {
  const Loaded loaded = load_with("mosquitto.conf", "connection up # note\n" + text);
  EXPECT_EQ(loaded.errors + loaded.warnings, "") << text;
  return loaded.config.bridges.at(0);
}

std::string toml_bridge(const std::string& keys, const std::string& topic = "filter = '#'") {
  return "[[bridge]]\nname = 'up'\n" + keys + "\n[[bridge.topic]]\n" + topic + "\n";
}

TEST(Bridges, AnAddressGetsOneSpelling) {
  const std::vector<std::pair<std::string, std::string>> spellings{
      {"broker.example", "broker.example:9"},
      {"10.0.0.7:80", "10.0.0.7:80"},
      {"FD00:0::1", "[fd00::1]:9"},
      {"[::1]", "[::1]:9"},
      {"[::1]:80", "[::1]:80"},
      {"mqtt_broker:1", "mqtt_broker:1"},
  };
  for (const auto& [written, spelled] : spellings) {
    EXPECT_EQ(config::with_port(written, 9), spelled);
  }
  for (const char* bad : {"", ":1", "a:", "a:0", "a:65536", "mqtt://a", "a b", "[a]:1", "[::1", "a:1:2", "a/b"}) {
    EXPECT_EQ(config::with_port(bad, 9), std::nullopt) << bad;
  }
}

TEST(Bridges, TomlFillsInWhatIsLeftOut) {
  const Loaded loaded = load_bridged(
      toml_bridge("address = 'b'\nfallback = ['z', '::1']\nca = 'pem'\nuser_name = 'ann'\npassword = 'password'") +
      "[[bridge]]\nname = 'lan'\naddress = 'c'\ntransport = 'plain'\ntopic = [{ local_prefix = 'a', remote_prefix = "
      "'b' }]");
  ASSERT_EQ(loaded.errors, "");
  const Bridge& up = loaded.config.bridges.at(0);
  EXPECT_EQ(std::tuple(up.address, up.fallback, up.client_id, up.notify_topic, up.password.content),
            std::tuple("b:8883", Texts{"z:8883", "[::1]:8883"}, "ternmq.up", "$SYS/broker/connection/ternmq.up/state",
                       " pass word"));
  EXPECT_EQ(loaded.config.bridges.at(1).address, "c:1883");
}

TEST(Bridges, EachMistakeInTomlIsNamed) {
  const std::string plain = "address = 'a'\ntransport = 'plain'\n";
  std::string too_many;
  for (std::uint32_t i = 0; i <= config::bridges_max; ++i) {
    too_many += toml_bridge(plain);
  }
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"[[bridge]]", ":6: this bridge has no name"},
      {"[bridge]", "start each with [[bridge]]"},
      {"[[bridge]]\nname = 'up'\n" + plain, R"(the bridge "up" has no topic)"},
      {"[[bridge]]\nname = 'up'\n[bridge.topic]", "start each with [[bridge.topic]]"},
      {toml_bridge("ca = 'pem'"), "has no address"},
      {toml_bridge("address = 'a'"), "uses TLS but has no ca"},
      {toml_bridge("address = 'mqtt://a'"), ":8: the bridge \"up\" has the address \"mqtt://a\", which is not HOST"},
      {toml_bridge("address = 'ann:secret@a'"), "has an address with an @"},
      {toml_bridge(plain + "fallback = 'a:0'"), "\"a:0\", which is not HOST"},
      {toml_bridge("address = 'a'\nca = 'pem'\nkey = 'pem'"), "has a key but no certificate"},
      {toml_bridge(plain + "ca = 'pem'"), "ca has no effect on a plain bridge"},
      {toml_bridge(plain + "password = 'password'"), "has a password but no user name"},
      {toml_bridge(plain + "password = 'empty'"), "has an empty password"},
      {toml_bridge(plain + "password = 'lines'"), "of several lines"},
      {toml_bridge(plain + "retry_min_s = 31"), "above its maximum of 30 s"},
      {toml_bridge(plain + "client_id = 'a#'"), "which is not a topic name"},
      {toml_bridge(plain + "adress = 'a'"), "did you mean address?"},
      {toml_bridge(plain, "local_prefix = 'a'"), "has no filter"},
      {toml_bridge(plain, "filter = '#'\nremote_prefix = 'far'"), "\"far#\" is not a topic filter"},
      {toml_bridge(plain, "filter = 'a'\nlocal_prefix = '+/'"), "has a wildcard"},
      {toml_bridge(plain, "filter = 'a'\nqos = 3"), "qos cannot be 3"},
      {toml_bridge(plain) + toml_bridge(plain), "\"up\" is already used by the bridge at ternmq.toml:6"},
      {too_many, "more than 256 bridges"},
  };
  for (const auto& [text, message] : mistakes) {
    const std::string errors = load_bridged(text).errors;
    EXPECT_TRUE(errors.contains(message) && !errors.contains("secret")) << message << "\n-- but --\n" << errors;
  }
}

TEST(Bridges, AMosquittoConfHasMosquittosDefaults) {
  const Bridge bridge = conf_bridge("address a\ntopic t");
  EXPECT_EQ(std::tuple(bridge.name, bridge.address, bridge.client_id, bridge.retry_min_s, bridge.retry_max_s),
            std::tuple("up", "a:1883", "ternmq.up", 5, 30));
  EXPECT_TRUE(bridge.transport == config::Transport::plain && bridge.notify_remote && bridge.queue_while_down);
  EXPECT_EQ(bridge.topics.at(0), (BridgeTopic{"t", Direction::out, 0}));
}

TEST(Bridges, EveryFormOfMosquittosTopicLineIsRead) {
  const std::vector<BridgeTopic> topics{{"#", Direction::both, 0},
                                        {"a/#", Direction::in, 0},
                                        {"#", Direction::out, 2, "here/", "there/"},
                                        {"#", Direction::in, 1, "", "there/"},
                                        {"#", Direction::in, 1, "here/", ""},
                                        {"", Direction::out, 1, "one", "other"},
                                        {"with space/#", Direction::out, 1}};
  EXPECT_EQ(conf_bridge("address a\ntopic # BOTH\ntopic a/# in # note 1\ntopic # out 2 here/ there/\n"
                        "topic # in 1 \"\" there/\ntopic # in 1 here/ # note\ntopic \"\" out 1 one other\n"
                        "topic \"with space/#\" out 1")
                .topics,
            topics);
}

TEST(Bridges, MosquittosOptionsReachTheirFields) {
  const Bridge bridge = conf_bridge(
      "addresses a:8883 ::1:1884 10.0.0.7 # note\ntopic t\nclientid edge\nusername ann\npassword two words\n"
      "cleansession true\nkeepalive_interval 1\nrestart_timeout 2 8\ntry_private false\nnotifications_local_only true\n"
      "notification_topic state\nbridge_protocol_version mqttv50\nbridge_outgoing_retain false\n"
      "bridge_max_packet_size 1000\nbridge_capath trusted\nbridge_tls_use_os_certs true\nbridge_certfile pem\n"
      "bridge_keyfile pem\nbridge_insecure true\nbridge_tls_version tlsv1.3\nbridge_alpn mqtt\nstart_type automatic\n"
      "round_robin true");
  EXPECT_EQ(std::tuple(bridge.address, bridge.fallback, bridge.client_id, bridge.user_name, bridge.password.content),
            std::tuple("a:8883", Texts{"[::1]:1884", "10.0.0.7:1883"}, "edge", "ann", "two words"));
  EXPECT_EQ(std::tuple(bridge.keep_alive_s, bridge.retry_min_s, bridge.retry_max_s, bridge.packet_bytes_max),
            std::tuple(5, 2, 8, 1000));
  EXPECT_EQ(std::tuple(bridge.notify_topic, bridge.ca.content, bridge.key.content, bridge.alpn, bridge.version),
            std::tuple("state", "system\nhashed\n", "PEM", "mqtt", config::BridgeVersion::v5));
  EXPECT_TRUE(bridge.clean_session && bridge.notify && bridge.transport == config::Transport::tls);
  EXPECT_FALSE(bridge.queue_while_down || bridge.announce_as_bridge || bridge.notify_remote || bridge.send_retain ||
               bridge.verify_name || bridge.allow_tls12);

  const Bridge other =
      conf_bridge("address a\ntopic t\nlocal_cleansession false\ncleansession true\nrestart_timeout 90");
  EXPECT_TRUE(other.queue_while_down && other.retry_min_s == 90 && other.retry_max_s == 90);
}

TEST(Bridges, EachMistakeInAMosquittoConfIsNamed) {
  const std::string up = "connection up\naddress a\ntopic t\n";
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"address a", "address belongs to no bridge"},
      {"connection up\ntopic t", "has no address"},
      {"connection up\naddress a", "has no topic"},
      {up + up, "is already used by the bridge"},
      {up + "addresses b", ":4: addresses is set twice"},
      {up + "clientid a\nremote_clientid b", "is set twice"},
      {up + "topic a sideways", "cannot have the direction"},
      {up + "topic a out 3", "from 0 to 2"},
      {up + "topic \"a b", "is not closed"},
      {up + "topic \"\" out 0 a", "has no filter"},
      {up + "restart_timeout 9 3", "above its maximum"},
      {up + "bridge_certfile pem\nbridge_keyfile pem", "has TLS settings but no bridge_cafile"},
      {up + "start_type manual", "choose from automatic"},
  };
  for (const auto& [text, message] : mistakes) {
    const std::string errors = load_with("mosquitto.conf", text).errors;
    EXPECT_TRUE(errors.contains(message)) << text << "\n-- gave --\n" << errors;
  }
}

TEST(Bridges, ABlobKeepsTheOrderOfAddressesAndTopicsAndIsCheckedAgain) {
  const config::Config source =
      load_bridged(
          toml_bridge("address = 'b'\nfallback = ['z', 'a']\nca = 'pem'\nuser_name = 'ann'\npassword = 'password'",
                      "filter = 'z'\n[[bridge.topic]]\nfilter = 'a'"))
          .config;
  const auto opened = config::read_body(config::write_body(source));
  ASSERT_TRUE(opened) << opened.error();
  EXPECT_EQ(opened->bridges, config::canonical(source).bridges);
  const Bridge& bridge = opened->bridges.at(0);
  EXPECT_EQ(std::tuple(bridge.fallback, bridge.topics.at(0).filter, bridge.password.content),
            std::tuple(Texts{"z:8883", "a:8883"}, "z", " pass word"));

  const auto refusal_after = [&](auto change) {
    config::Config changed = source;
    change(changed.bridges.at(0));
    const auto result = config::read_body(config::write_body(changed));
    return result ? "" : result.error();
  };
  EXPECT_TRUE(refusal_after([](Bridge& it) { it.address = "b"; }).contains("lacks a port"));
  EXPECT_TRUE(refusal_after([](Bridge& it) { it.ca = {}; }).contains("has no ca"));
  EXPECT_TRUE(refusal_after([](Bridge& it) { it.topics.at(0).filter = "#/a"; }).contains("is not a topic filter"));
  EXPECT_TRUE(refusal_after([](Bridge& it) { it.topics.resize(1001); }).contains("too many entries"));
}

}  // namespace
}  // namespace ternmq::test
