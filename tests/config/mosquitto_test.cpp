// mosquitto.conf and the files that it names.
#include <gtest/gtest.h>

#include "config/model/memory_fit.hpp"
#include "config/mosquitto/mosquitto_catalogue.hpp"
#include "support/memory_files.hpp"

namespace ternmq::test {
namespace {

using config::Login;
using Hosts = std::vector<std::string>;

Loaded load_conf(const std::string& text, Files files = {}, const std::vector<std::uint16_t>& ports = {}) {
  files.insert({{"mosquitto.conf", text}, {"empty", ""}});
  return load(files, ports);
}

TEST(MosquittoConf, ItsDefaultsAreMosquittos) {
  const Loaded loaded = load_conf("listener 1884");
  const config::Limits& limits = loaded.config.limits;
  EXPECT_EQ(std::tuple(limits.in_flight_max, limits.receive_max, limits.packet_bytes_max),
            std::tuple(20, 20, 256 * mib));
  EXPECT_EQ(loaded.config.server.client_id_scope, config::ClientIdScope::global);
  const config::Listener& listener = loaded.config.listeners.at(0);
  EXPECT_TRUE(listener.bind.empty() && listener.login == Login::password && !listener.allow_anonymous);
  EXPECT_EQ(listener.topic_aliases_max, 10);
  EXPECT_TRUE(loaded.warnings.contains("nobody can log in on port 1884"));
}

TEST(MosquittoConf, OnlyAQuotaThatIsStatedApplies) {
  using config::Limits;
  struct : LogSink {
    [[nodiscard]] bool wants(LogLevel /*level*/) const override { return false; }
    void write(LogLevel /*level*/, std::string_view /*line*/) override {}
  } log;
  const auto quotas_of = [&](const std::string& text) {
    Limits limits = load_conf(text).config.limits;
    config::fit_to_memory(limits, 64 * mib, false, log);
    return std::tuple(limits.queued_messages_max, limits.queued_bytes_max);
  };
  EXPECT_EQ(quotas_of(""), std::tuple(Limits::no_message_quota, Limits::no_byte_quota));
  EXPECT_EQ(quotas_of("max_queued_messages 1000"), std::tuple(1000, Limits::no_byte_quota));
  EXPECT_EQ(quotas_of("max_queued_bytes 99000000"), std::tuple(Limits::no_message_quota, 8 * mib));
}

TEST(MosquittoConf, WithoutAListenerItServesLoopback) {
  const auto listeners = load_conf("", {}, {1, 2}).config.listeners;
  ASSERT_EQ(listeners.size(), 2);
  EXPECT_TRUE(listeners[1].port == 2 && listeners[1].bind == Hosts{"localhost"} &&
              listeners[1].login == Login::claimed);
  EXPECT_EQ(load_conf("allow_anonymous false").config.listeners.at(0).login, Login::password);
  EXPECT_TRUE(load_conf("listener 5", {}, {6}).warnings.contains("-p is ignored"));
}

TEST(MosquittoConf, TheDefaultListenerOpensBesideTheOthers) {
  for (const char* opener : {"max_connections 5", "bind_address 0.0.0.0", "max_qos 1"}) {
    const auto listeners = load_conf(std::string(opener) + "\nlistener 9 # public\nlistener 10 ::1").config.listeners;
    ASSERT_EQ(listeners.size(), 3) << opener;
    EXPECT_TRUE(listeners[0].bind.empty() && listeners[1].bind == Hosts{"::1"} && listeners[2].port == 1883);
  }
  EXPECT_EQ(load_conf("listener 9\nport 7").config.listeners.at(1).port, 7);
}

TEST(MosquittoConf, ValuesAreReadAsMosquittoReadsThem) {
  const Loaded loaded = load_conf(
      "  max_queued_messages 5\r\nmax_queued_messages 0 # lifts it\r\nmax_inflight_messages 7\r\nset_tcp_nodelay 1\r\n"
      "persistent_client_expiration 2m\r\nmessage_size_limit 9\r\npersistence false\r\nlog_dest file /my logs/#1\r\n"
      "log_dest stdout\r\nlog_type error\r\nlog_type debug\r\nuser some one");
  EXPECT_EQ(loaded.errors + loaded.warnings, "");
  const auto& [dialect, server, log, limits, access, network, time, storage, telemetry, listeners, bridges] =
      loaded.config;
  EXPECT_EQ(
      std::tuple(limits.queued_messages_max, limits.receive_max, limits.session_expiry_max_s, limits.payload_bytes_max),
      std::tuple(1'000'000'000, 7, 60 * 86'400, 9));
  EXPECT_TRUE(server.tcp_nodelay && server.user == "some one");
  EXPECT_TRUE(log.file == "/my logs/#1" && log.to_stdout && !log.to_stderr);
  EXPECT_EQ(log.muted_levels & 0x1F, 0b01110);
}

TEST(MosquittoConf, EachWebsocketsOriginAddsToItsListener) {
  const Loaded loaded = load_conf(
      "allow_anonymous true\nlistener 80\nwebsockets_origin HTTPS://a.example:443\nprotocol websockets\n"
      "websockets_origin http://b.example:8080\nlistener 81\nwebsockets_origin *");
  EXPECT_EQ(loaded.config.listeners.at(0).origins, (Hosts{"https://a.example", "http://b.example:8080"}));
  EXPECT_TRUE(loaded.warnings.contains("websockets_origin has no effect on port 81"));
  EXPECT_TRUE(load_conf("listener 80\nwebsockets_origin a.example").errors.contains("is not the origin"));
  EXPECT_TRUE(load_conf("websockets_origin *").errors.contains("belongs to no listener"));
}

TEST(MosquittoConf, WhatItsAuthorMeantIsReadWithAWarning) {
  for (const char* text : {"\xEF\xBB\xBFlistener 7", "listener\t7", "  # note\nlistener 7"}) {
    const Loaded loaded = load_conf(text);
    EXPECT_EQ(loaded.config.listeners.at(0).port, 7);
    EXPECT_TRUE(loaded.warnings.contains("Mosquitto would not")) << text;
  }
}

TEST(MosquittoConf, SecuritySettingsAreGlobalUnlessPerListener) {
  const std::string two = "listener 1\nallow_anonymous true\nlistener 2\nacl_file empty\n";
  const auto global = load_conf(two).config.listeners;
  EXPECT_TRUE(global[0].policy != nullptr && global[1].allow_anonymous);
  const auto apart = load_conf("per_listener_settings true\n" + two).config.listeners;
  EXPECT_TRUE(apart[0].policy == nullptr && apart[0].allow_anonymous && apart[1].policy != nullptr &&
              !apart[1].allow_anonymous);
}

TEST(MosquittoConf, IncludedFilesComeInMosquittosOrderAndKeepTheirListenersToThemselves) {
  Files files{{"d/skipped.txt", "nonsense"}};
  int port = 0;
  for (const char* name : {"10", "9", "A", "Az", "a", "ab", "B", "b", "_x"}) {
    files["d/" + std::string(name) + ".conf"] = "listener " + std::to_string(++port);
  }
  const auto listeners = load_conf("listener 100\ninclude_dir d\nmax_qos 0", files).config.listeners;
  ASSERT_EQ(listeners.size(), 10);
  for (std::uint32_t i = 1; i < 10; ++i) {
    EXPECT_TRUE(listeners[i].port == i && listeners[i].qos_max == 2) << i;
  }
  EXPECT_EQ(listeners[0].qos_max, 0);
}

TEST(MosquittoConf, EachMistakeStopsTheStart) {
  const Files files{{"bad.acl", "topic read a/#\ntopic raed b\ntopic read c # note\nusr x"},
                    {"argon", "ann:$argon2i$v=19$x"}};
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"\nalow_anonymous true",
       "mosquitto.conf:2: there is no option \"alow_anonymous\"\n  fix: did you mean allow_anonymous?"},
      {"Listener 1", "did you mean listener?"},
      {"[[listener]]", "must end in .toml"},
      {"allow_anonymous yes", "choose from true, false, 1, 0"},
      {"allow_anonymous", "has no value"},
      {"listener 70000", "from 1 to 65535"},
      {"persistent_client_expiration 5", "as in 14d"},
      {"password_file \"empty\"", "quotes and a trailing comment count as part of the path"},
      {"include_dir missing", "cannot be opened"},
      {"allow_anonymous true\nper_listener_settings true", "move it to the top"},
      {"per_listener_settings true\nacl_file empty\nlistener 1",
       ":2: under per_listener_settings, this setting belongs to no"},
      {"listener 1\nrequire_certificate true", "has TLS settings but no certfile"},
      {"listener 1\ncafile empty\ncertfile empty", "has TLS settings but no keyfile"},
      {"listener 1\ncertfile empty\nkeyfile empty\nrequire_certificate true", "has no cafile or capath"},
      {"listener 1\ncertfile empty\nkeyfile empty\nuse_identity_as_username true", "add require_certificate true"},
      {"listener 1\npsk_hint house", "has a psk_hint but no psk_file"},
      {"plugin x.so", "\"x.so\" cannot be loaded"},
      {"plugin mosquitto_acl_file.so", "add plugin_opt_acl_file"},
      {"auth_opt_db x", "belongs to no plugin"},
      {"listener 1\nplugin_use x", "which is not loaded"},
      {"listener 0 # a socket", "listener 0 has no path"},
      {"listener 0 a.sock\nlistener 0 a.sock", ":2: the socket \"a.sock\" is already used by the listener at"},
      {"listener 0 /" + std::string(107, 'a'), "has over 107 bytes"},
      {"listener 1\ncrlfile empty", "has TLS settings but no certfile"},
      {"enable_proxy_protocol 2", "belongs to no listener with a port"},
      {"listener 1\nenable_proxy_protocol 3", "from 1 to 2"},
      {"listener_allow_anonymous true", "belongs to no listener"},
      {"acl_file bad.acl", "bad.acl:2: \"raed\" is not an access type\n  fix: did you mean read?"},
      {"acl_file bad.acl", "bad.acl:3: \"c # note\" is not a topic filter"},
      {"acl_file bad.acl", "bad.acl:4: \"usr\" is not an ACL keyword"},
      {"password_file argon", "Argon2"},
  };
  for (const auto& [text, message] : mistakes) {
    const std::string errors = load_conf(text, files).errors;
    EXPECT_TRUE(errors.contains(message)) << text << "\n-- gave --\n" << errors;
  }
}

TEST(MosquittoConf, WhatMosquittoLetsPassStartsWithAWarning) {
  const std::vector<std::pair<std::string, std::string>> quirks{
      {"max_packet_size 100k", "\"100k\" is read as 100"},
      {"acl_file empty\nacl_file empty", ":2: acl_file"},
      {"listener 1\nallow_anonymous true\ntls_version tlsv1.3", "tls_version"},
  };
  for (const auto& [text, message] : quirks) {
    const Loaded loaded = load_conf(text);
    EXPECT_EQ(loaded.errors, "") << text;
    EXPECT_TRUE(loaded.warnings.contains(message)) << text << "\n-- gave --\n" << loaded.warnings;
  }
}

TEST(MosquittoConf, AnUnsupportedSecuritySettingIsNeverIgnored) {
  for (const char* line :
       {"bridge_require_ocsp true", "proxy_protocol_v2_require_tls true", "tls_engine x", "tls_keyform engine"}) {
    EXPECT_TRUE(load_conf(line).errors.contains("is a security setting that is not supported")) << line;
  }
  EXPECT_EQ(load_conf("check_retain_source false\ntls_keyform pem").errors, "");
  EXPECT_TRUE(load_conf("autosave_interval 60").warnings.contains("saved before it is acknowledged"));
}

TEST(MosquittoConf, EveryOptionInTheTableHasAnEffectOrIsNamed) {
  const std::string table = config::mosquitto_reference();
  const std::string honoured = table.substr(0, table.find("### Refused"));
  for (const std::string_view option : config::mosquitto_option_names()) {
    const std::string name(option);
    const Loaded loaded = load_conf("listener 1\nconnection up\n" + name + " odd");
    const std::string said = loaded.errors + loaded.warnings;
    EXPECT_FALSE(said.contains("there is no option")) << said;
    const bool is_judged = said.contains(name + " has no effect: ") || said.contains("not supported: ");
    EXPECT_NE(is_judged, honoured.contains("`" + name + (name.ends_with('_') ? "*`" : "`"))) << said;
  }
}

TEST(MosquittoConf, TheNewerListenerOptionsAreHonoured) {
  const Loaded loaded = load_conf(
      "sys_interval 0\nlog_dest topic\nglobal_max_clients 7\npassword_file empty\nlistener 0 /run/m.sock # local\n"
      "listener_allow_anonymous true\nlistener_auto_id_prefix x-\nlistener 2\nprotocol websockets\n"
      "enable_proxy_protocol 1\naccept_protocol_versions 3, 4, 5\nlistener 3\ncertfile empty\nkeyfile empty\n"
      "cafile empty\ncrlfile empty\nrequire_certificate true");
  ASSERT_EQ(loaded.errors + loaded.warnings, "");
  const config::Config& config = loaded.config;
  EXPECT_TRUE(config.server.sys_interval_s == 0 && config.log.to_topic && config.limits.sessions_max == 7);
  const config::Listener& local = config.listeners.at(0);
  EXPECT_EQ(std::tuple(local.path, local.port, local.allow_anonymous, local.assigned_id_prefix),
            std::tuple("/run/m.sock", 0, true, "x-"));
  const config::Listener& web = config.listeners.at(1);
  EXPECT_TRUE(web.protocol == config::Protocol::websocket && !web.allow_anonymous &&
              web.proxy_from.at(0).contains({}) && web.proxy_from.at(1).contains(Address::v4({203, 0, 113, 7})));
  EXPECT_TRUE(config.listeners.at(2).crl.given());
  EXPECT_TRUE(
      load_conf("listener 1\ncertfile empty\nkeyfile empty\ncrlfile empty").warnings.contains("crlfile has no effect"));
}

TEST(MosquittoConf, UserBlocksThatNobodyCanProveGetAWarning) {
  EXPECT_TRUE(
      load_conf("listener 1\nallow_anonymous true\nacl_file acl", {{"acl", "user admin\ntopic #"}})
          .warnings.contains("mosquitto.conf:3: the ACL has user blocks, but on port 1 any client may claim any name"));
}

TEST(MosquittoConf, BadPasswordLinesAreSkippedAndNeverShown) {
  const std::string digest = "$" + std::string(86, 'A') + "==";
  const std::string salt = std::string(16, 'A');
  const Loaded loaded = load_conf(
      "password_file p",
      {{"p", "\xEF\xBB\xBF ann : $7$1$" + salt + digest + "\r\n# note\r\nann:$7$2$" + salt + digest + "\r\nold:$6$" +
                 salt + digest + "\r\nnew:$7$1000" + digest + digest + "\r\nbob:hunter2\r\nhunter3\r\n"}});
  const config::Accounts& accounts = *loaded.config.listeners.at(0).accounts;
  EXPECT_EQ(accounts.size(), 3);
  EXPECT_EQ(accounts.at("ann").rounds, 2);
  EXPECT_EQ(accounts.at("new").salt.size(), 64);
  EXPECT_TRUE(loaded.warnings.contains("p:6:") && loaded.warnings.contains("p:7:") &&
              !loaded.warnings.contains("hunter"));
}

TEST(MosquittoConf, ALimitBeyondOursIsLiftedOrLowered) {
  const Loaded loaded = load_conf("max_queued_messages -1\nmax_packet_size 1000000000\nmax_inflight_messages 5");
  EXPECT_EQ(loaded.errors, "");
  EXPECT_EQ(loaded.config.limits.queued_messages_max, 1'000'000'000);
  EXPECT_TRUE(loaded.warnings.contains(":2: max_packet_size is lowered to 268435456"));
}

TEST(MosquittoConf, MemoryLimitIsTheMemoryBudget) {
  const Loaded ample = load_conf("memory_limit 100000000");
  EXPECT_FALSE((ample.errors + ample.warnings).contains("memory_limit"));
  EXPECT_EQ(ample.config.limits.memory_bytes_max, 100'000'000);
  const Loaded tight = load_conf("memory_limit 1000000");
  EXPECT_EQ(tight.config.limits.memory_bytes_max, 32 * mib);
  EXPECT_TRUE(tight.warnings.contains(":1: memory_limit is raised to 33554432"));
  EXPECT_EQ(load_conf("memory_limit 1000000\nmemory_limit 0").config.limits.memory_bytes_max, 0);
  EXPECT_TRUE(load_conf("memory_limit 100M").warnings.contains("without a unit"));
}

TEST(MosquittoConf, AListenerThatOpensUnaskedIsPointedOut) {
  EXPECT_TRUE(load_conf("max_connections 5\nlistener 9").warnings.contains(":1: this line comes before any listener"));
  EXPECT_FALSE(load_conf("port 5\nlistener 9").warnings.contains("before any listener"));
}

TEST(MosquittoConf, ASecretFileGivenByMistakeIsNotPrinted) {
  const std::string errors = load_conf("ann:$7$101$secret\n" + std::string(64, 'K') + "\nsecret==\n").errors;
  EXPECT_FALSE(errors.empty() || errors.contains("secret") || errors.contains("KKKK")) << errors;
}

TEST(MosquittoConf, PersistenceNamesADataDirectoryBesideMosquittosFile) {
  const auto directory_of = [](const std::string& text) { return load_conf(text).config.storage.directory; };
  EXPECT_EQ(directory_of("persistence_location /var/lib/mosquitto/"), "");
  EXPECT_EQ(directory_of("persistence true"), "mosquitto.db.ternmq");
  EXPECT_EQ(directory_of("persistence true\npersistence_location /my data"), "/my data/mosquitto.db.ternmq");
  EXPECT_EQ(directory_of("persistence_file b.db\npersistence_location /d/\npersistence true"), "/d/b.db.ternmq");
  EXPECT_EQ(directory_of("persistence true\npersistence false"), "");
  EXPECT_EQ(load_conf("persistence true\npersistence_location /d").config.storage.import_file, "/d/mosquitto.db");
}

}  // namespace
}  // namespace ternmq::test
