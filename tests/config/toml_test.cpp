// TOML files, good and bad.
#include <gtest/gtest.h>

#include "support/certificates.hpp"
#include "tls/channel/contexts.hpp"

namespace ternmq::test {
namespace {

Loaded load_toml(const std::string& text) {
  return load(with_server_files(
      {{"ternmq.toml", text}, {"passwords", "ann:plain\n"}, {"short", std::string(31, 's') + "\r\n"}}));
}

TEST(Toml, ValuesReachTheirFields) {
  const Loaded loaded =
      load_toml("\xEF\xBB\xBF[limits]\r\nqueued_bytes_max = 5_000_000_000\r\nwhen_full = 'refuse'\r\n" +
                tls_listener("bind = '::1'\nallow_from = ['fd00::/8']\nallow_tls12 = true"));
  ASSERT_EQ(loaded.errors, "");
  EXPECT_EQ(loaded.config.limits.queued_bytes_max, 5'000'000'000);
  EXPECT_EQ(loaded.config.limits.when_full, config::WhenFull::refuse);
  const config::Listener& listener = loaded.config.listeners.at(0);
  EXPECT_TRUE(listener.allow_tls12 && listener.require_certificate && listener.key.content.contains("PRIVATE KEY"));
  EXPECT_EQ(listener.bind, std::vector<std::string>{"::1"});
}

TEST(Toml, StorageIsOnUnlessItIsSwitchedOff) {
  const auto directory_of = [](const std::string& more, Files files = {}) {
    files["ternmq.toml"] = tls_listener(more);
    return load(with_server_files(files)).config.storage.directory;
  };
  EXPECT_EQ(directory_of(""), "data");
  EXPECT_EQ(directory_of("", {{"$STATE_DIRECTORY", ""}}), "data");
  EXPECT_EQ(directory_of("", {{"$STATE_DIRECTORY", "/var/lib/a:/var/lib/b"}}), "/var/lib/a");
  EXPECT_EQ(directory_of("[storage]\ndirectory = 'mine'", {{"$STATE_DIRECTORY", "/var/lib/a"}}), "mine");
  EXPECT_EQ(directory_of("[storage]\nenabled = false", {{"$STATE_DIRECTORY", "/var/lib/a"}}), "");

  const Loaded off = load_toml(tls_listener("[storage]\nenabled = false\ndirectory = 'mine'\nkey_file = 'k'"));
  EXPECT_EQ(off.errors, "");
  EXPECT_TRUE(off.config.storage == config::Storage{.enabled = false});
  EXPECT_TRUE(off.warnings.contains("directory is not used"));
}

TEST(Toml, OriginsGetTheSpellingThatBrowsersSend) {
  const auto with_origins = [](const std::string& list) {
    return load_toml(tls_listener("protocol = 'websocket'\norigins = [" + list + "]"));
  };
  const Loaded loaded = with_origins(
      "'HTTPS://Dash.Example.com:443/', 'http://a:80', 'https://a:80', 'http://[2001:DB8:0::1]', 'app://home', '*'");
  ASSERT_EQ(loaded.errors, "");
  EXPECT_EQ(loaded.config.listeners.at(0).origins,
            (std::vector<std::string>{"https://dash.example.com", "http://a", "https://a:80", "http://[2001:db8::1]",
                                      "app://home", "*"}));
  for (const std::string bad : {"", "null", "a.example", "://a", "https://", "https://a/b", "https://*.a", "wss://a",
                                "https://me@a", "https://a:0", "https://a:65536"}) {
    EXPECT_TRUE(with_origins("'" + bad + "'").errors.contains("is not the origin of a web page")) << bad;
  }
  EXPECT_TRUE(load_toml(tls_listener("origins = '*'")).errors.contains("origins has no effect"));
}

TEST(Toml, RolesFromCertificatesTakesAChoiceOrABoolean) {
  using enum config::RolesFrom;
  EXPECT_EQ(load_toml(tls_listener()).config.access.roles_from_certificates, own_ca);
  for (const auto& [written, meant] : {std::pair{"true", any_ca}, {"false", none}, {"'any_ca'", any_ca}}) {
    const Loaded loaded = load_toml(tls_listener(std::string("[access]\nroles_from_certificates = ") + written));
    EXPECT_EQ(loaded.config.access.roles_from_certificates, meant) << loaded.errors;
  }
}

TEST(Toml, LettersThatMayNotStandInAKeyAreAnError) {
  for (const char* const line : {"[@access]", "[[.]]", "[\n]", "é = 1", "größe = 1", "a = ж", "[ あ ]"}) {
    EXPECT_TRUE(load_toml(line).errors.contains("ternmq.toml:1: this is not TOML")) << line;
  }
}

TEST(Toml, AKeyOfVeryManyPartsIsAnErrorAndDotsElsewhereAreNone) {
  std::string key = "a";
  while (key.size() < 400'000) {
    key += ".'a,'";
  }
  for (const std::string& line : {"[" + key + "]", key + " = 1", R"(b = { c = """\"""", )" + key + " = 1 }"}) {
    EXPECT_TRUE(load_toml("\n" + line).errors.contains("ternmq.toml:2: a key has more than 16 parts"));
  }
  const std::string dots(99, '.');
  EXPECT_EQ(load_toml(tls_listener("# " + dots + "\n[access]\nservices = [\"\\\"" + dots + "\"]")).errors, "");
}

TEST(Toml, AStaticAddressMayStandAloneInItsSubnet) {
  const Loaded loaded = load_toml(tls_listener("[network]\naddress = '203.0.113.0/32'\ngateway = '10.0.0.1'"));
  ASSERT_EQ(loaded.errors, "");
  EXPECT_EQ(loaded.config.network.mode, config::NetworkMode::automatic);
  const auto host = config::parse_host_address(loaded.config.network.address);
  EXPECT_TRUE(host && host->address == Address::v4({203, 0, 113, 0}) && host->prefix_bits == 32);
}

TEST(Toml, SocketsTokensAndKeysAreCompleted) {
  const std::string secret(32, 's');
  const std::string text =
      "server.control_socket = 'control'\nstorage = { directory = 'd', import_file = 'old.db' }\n"
      "access = { management = 'ops', management_keys = { ops = '" +
      std::string(64, 'F') +
      "' } }\n"
      "[[listener]]\npath = 'mqtt.sock'\nlogin = 'jwt'\njwt_secret = 'secret'\n"
      "[[listener]]\nport = 9\nprotocol = 'http'\ncertificate = 'secret'\nkey = 'secret'\nclient_ca = 'secret'";
  MemoryFiles files({{"etc/my.toml", text}, {"etc/secret", secret + "\r\n"}});
  config::Report report;
  const config::Config config = config::load(files, "etc/my.toml", {}, report);
  ASSERT_EQ(to_string(report), "");
  EXPECT_EQ(
      std::tuple(config.server.control_socket, config.storage.import_file, config.access.management_keys.at("ops")),
      std::tuple("etc/control", "etc/old.db", std::string(64, 'f')));
  const config::Listener& local = config.listeners.at(0);
  EXPECT_EQ(std::tuple(local.path, local.port, local.transport, local.jwt_secret.content),
            std::tuple("etc/mqtt.sock", 0, config::Transport::plain, secret));
  EXPECT_TRUE(config.listeners.at(1).login == config::Login::anonymous && config.listeners.at(1).require_certificate);
}

TEST(Toml, AnErrorHasFileLineCauseAndFix) {
  EXPECT_EQ(load_toml("\n[[listener]]\nport = 1883\ntransport = 'plain'\nlogin = 'anonymous'").errors,
            "ternmq.toml:2: the plain listener on port 1883 has no allow_from\n"
            "  fix: name its networks, as in allow_from = [\"10.0.0.0/24\"], or use TLS\n");
}

TEST(Toml, EachMistakeIsNamed) {
  const std::string plain = "[[listener]]\nport = 1\ntransport = 'plain'\n";
  const std::string open = plain + "allow_from = '10.0.0.0/8'\nlogin = 'anonymous'\n";
  const std::string socket = "[[listener]]\npath = 's'\nlogin = 'anonymous'\n";
  const std::string tokens = plain + "allow_from = '::1'\nlogin = 'jwt'\n";
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"", "there is no listener"},
      {"port 1883", ":1: this is not TOML"},
      {"[limit]", "did you mean limits?"},
      {"port = 1883", "write port under [[listener]]"},
      {"[listener]\nport = 1", "start each with [[listener]]"},
      {"[[limits]]", "start it with [limits]"},
      {"[limits]\npacket_byte_max = 100",
       ":2: limits has no key \"packet_byte_max\"\n  fix: did you mean packet_bytes_max?"},
      {"[limits]\nmax_queued_messages = 1", "write queued_messages_max under [limits]"},
      {"[limits]\nin_flight_max = 0", "cannot be 0\n  fix: choose from 1 to 65535"},
      {"[limits]\nin_flight_max = -1", "cannot be -1"},
      {"[limits]\nhold_bytes = '100k'", "must be a whole number"},
      {"[server]\ntcp_nodelay = 'true'", "must be true or false"},
      {"[server]\nevent_loop = 'iouring'", "did you mean io_uring?"},
      {"[[listener]]\nport = 8883", "has no certificate"},
      {"[[listener]]\nkey = 'missing.key'", ":2: cannot read \"missing.key\": No such file"},
      {"[[listener]]\nkey = 'env:UNSET'", "that variable is not set"},
      {tls_listener("login = 'anonymous'"), "does not allow anonymous or address login"},
      {tls_listener("login = 'password'\npassword_file = 'passwords'"), "client_ca has no effect"},
      {tls_listener("allow_from = []"), "names no network"},
      {plain + "allow_from = '0.0.0.0/0'", "opens a plain listener to the internet"},
      {plain + "allow_from = ['0.0.0.0/1', '128.0.0.0/1']", "opens a plain listener to the internet"},
      {plain + "allow_from = '10.0.0.1/8'", "is not a network"},
      {plain + "allow_from_anywhere = true", "has no password_file"},
      {plain + "allow_from_anywhere = true\npassword_file = 'passwords'",
       "passwords:1: \"ann\" has no valid password hash"},
      {plain + "allow_from_anywhere = true\nlogin = 'certificate'", "cannot check certificates"},
      {open + "key = 'server.key'", ":6: key has no effect on a plain listener"},
      {open + "password_file = 'passwords'", "password_file has no effect"},
      {open + open, ":6: port 1 is already used by the listener at ternmq.toml:1"},
      {"[[listener]]\npath = 's'\nport = 1", "port has no effect on a Unix socket"},
      {"[[listener]]\npath = 's'\nlogin = 'address'", "has no address to log in by"},
      {"[[listener]]\npath = ''", "path is empty"},
      {socket + socket, ":4: the socket \"s\" is already used by the listener at ternmq.toml:1"},
      {open + "protocol = 'http'", "login has no effect on an HTTP listener"},
      {plain + "protocol = 'http'", "has no allow_from"},
      {plain + "protocol = 'websocket'\nallow_from = '::1'", "has no password_file"},
      {open + "proxy_from = '::/0'", "lets the whole internet claim any address"},
      {open + "proxy_from = '::/0'", "lets the whole internet claim any address"},
      {open + "crl = 'ca.crt'", "crl has no effect unless clients log in by certificate"},
      {open + "jwt_issuer = 'me'", R"(jwt_issuer has no effect without login = "jwt")"},
      {tokens, "has no jwt_keys"},
      {tokens + "jwt_keys = 'ca.crt'\njwt_secret = 'ca.crt'", "has both jwt_keys and jwt_secret"},
      {tokens + "jwt_secret = 'short'", "fewer than 32 bytes"},
      {"[access]\nmanagement_keys = { ops = 'ab' }", "has a key, but not the management role"},
      {"[access]\nmanagement = 'ops'\nmanagement_keys = { ops = 'ab' }", ":3: the key of \"ops\" is not 64 hex digits"},
      {"[access]\nmanagement_keys = { a.b = 'ab' }", "put each name in quotes"},
      {"[[rule]]\nroles = 'devices'\npublish = 'a'", "did you mean device?"},
      {"[[rule]]\nidentities = '*'\npublish = 'a'", "identities match exactly"},
      {"[[rule]]\npublish = 'a/#/b'", "is not a topic filter"},
      {"[[rule]]\nsubscribe = 'a/{user}'", "unknown placeholder"},
      {"[[rule]]\neffect = 'deny'", "names no topics"},
      {"[[rule]]\npublish = []", "names no topics"},
      {"[[rule]]\npublish = 'a/${id}'", "unknown placeholder"},
      {"[[rule]]\nsubscribe = 'a/*/b'", "MQTT's wildcards are + and #"},
      {"[[rule]]\nidentities = []\npublish = 'a'", "applies to nobody"},
      {"[access]\nservices = ['svc-*']", "identities match exactly"},
      {open + "bind = ''", "is neither an address nor a host name"},
      {open + "bind = '127.0.0.1:1883'", "is neither an address nor a host name"},
      {open + "connections_max = 0", "cannot be 0"},
      {open + "cafile = 'ca.crt'", "write client_ca"},
      {plain + "allow_from = '10.0.0.0/8'\nlogin = 'address'\naddress_identities = { '11.0.0.1' = 'a' }",
       "is outside allow_from"},
      {plain + "address_identities = { 10.0.0.7 = 'a' }", "put each address in quotes"},
      {"[access]\nservices = ['a']\noperators = ['a']", "has two roles"},
      {"[storage]\ndirectory = ''", ":2: directory is empty"},
      {"[server]\npersistence = true", "write enabled under [storage]"},
      {"[telemetry]\nfilters = ['a/#/b']", "is not a topic filter"},
      {"[telemetry]\nretention_bytes = 1000", "choose at least 8388608"},
      {"[network]\nmode = 'static'", ":2: the network is static, but has no address"},
      {"[network]\nmode = 'dhcp'\naddress = '10.0.0.7/8'", ":3: the address has no effect"},
      {"[network]\naddress = '10.0.0.7'", "has no prefix\n  fix: add its length, as in 10.0.0.7/24"},
      {"[network]\naddress = '10.0.0.7/33'", "is not an IPv4 address with a prefix"},
      {"[network]\naddress = '10.0.0.7/255.0.0.0'", "is not an IPv4 address with a prefix"},
      {"[network]\naddress = '2001:db8::7/64'", "is IPv6"},
      {"[network]\naddress = '10.0.0.0/24'", "is not a valid host address"},
      {"[network]\naddress = '127.0.0.1/8'", "is not a valid host address"},
      {"[network]\ngateway = '10.0.0.1'", "has no effect without a static address"},
      {"[network]\naddress = '10.0.0.7/8'\ngateway = '10.0.0.1/8'", ":3: the gateway \"10.0.0.1/8\" is not"},
      {"[network]\naddress = '10.0.0.7/8'\ngateway = '10.0.0.7'", "is the machine's own address"},
      {"[network]\nmtu = 575", "mtu cannot be 575\n  fix: choose from 576 to 9000"},
      {std::string("\xFF\xFE[\0", 4), "saved as UTF-16"},
  };
  for (const auto& [text, message] : mistakes) {
    const std::string errors = load_toml(text).errors;
    EXPECT_TRUE(errors.contains(message)) << text << "\n-- gave --\n" << errors;
  }
}

TEST(Toml, CertificateFilesAreChecked) {
  const auto errors_with = [](const std::string& name, const std::string& content, const std::string& more = "") {
    Files files = with_server_files({{"ternmq.toml", tls_listener(more)}});
    files[name] = content;
    const Loaded loaded = load(files);
    config::Report report;
    const tls::Contexts contexts(loaded.config, report);
    return loaded.errors + joined(report.errors) + joined(report.warnings);
  };
  const std::string certificate = with_server_files({})["server.crt"];
  EXPECT_TRUE(errors_with("server.key", test_authority().key_pem())
                  .contains(R"(:4: "server.key" is not the key of "server.crt")"));
  EXPECT_TRUE(errors_with("server.key", certificate).contains("holds no PEM private key"));
  EXPECT_TRUE(errors_with("ca.crt", test_authority().key_pem()).contains("holds a key, not a certificate"));
  EXPECT_TRUE(errors_with("ca.crt", certificate + certificate.substr(0, 300)).contains("has a damaged certificate"));
  EXPECT_TRUE(errors_with("unused", "", "tls13_ciphers = 'TLS_AES_128_CCM_SHA256'").contains("are not all supported"));

  EXPECT_TRUE(errors_with("ca.crt", certificate).contains("holds no CA certificate"));
  EXPECT_TRUE(errors_with("unused", "", "allow_tls12 = true\ntls12_ciphers = 'eNULL:@SECLEVEL=0'")
                  .contains("selects no cipher"));

  std::string pasted = "\xEF\xBB\xBF";
  for (const char c : certificate) {
    pasted += c == '\n' ? " \r\n    " : std::string(1, c);
  }
  EXPECT_EQ(errors_with("server.crt", pasted), "");
}

}  // namespace
}  // namespace ternmq::test
