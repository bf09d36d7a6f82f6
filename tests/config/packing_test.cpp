// Blobs: what goes in comes out, one meaning has one form, and no bytes do harm.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "config/blob/blob_body.hpp"
#include "config/blob/iso_image.hpp"
#include "config/dynsec/security_file.hpp"
#include "config/schema/canonical.hpp"
#include "config/schema/schema.hpp"
#include "ctl/support/packing.hpp"
#include "mqtt/reader.hpp"
#include "support/certificates.hpp"
#include "support/fixtures.hpp"
#include "support/small_iso.hpp"
#include "tls/crypto/blob_crypto.hpp"
#include "tls/packed_config.hpp"

namespace ternmq::test {
namespace {

using config::Config;

constexpr std::string_view golden_signer = "ea4a6c63e29c520abef5507b132ec5f9954776aebebe7b92421eea691446d22c";
constexpr std::size_t signature_bytes = 96;

// The files in golden/ never change: a new format gets new ones beside them.
std::string golden(const std::string& name) {
  std::ifstream file(std::filesystem::path(__FILE__).parent_path() / "golden" / name, std::ios::binary);
  EXPECT_TRUE(file) << name;
  return {std::istreambuf_iterator<char>(file), {}};
}

tls::Owned<EVP_PKEY> golden_key() {
  const std::vector<std::uint8_t> seed(32, 7);
  return tls::Owned<EVP_PKEY>(EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, seed.data(), seed.size()));
}

tls::PackedConfig opened(const std::string& blob) {
  auto packed = tls::open_packed_config(to_bytes(blob));
  EXPECT_TRUE(packed) << packed.error();
  return packed.value();
}

std::string refusal_of(const std::string& blob) {
  const auto packed = tls::open_packed_config(to_bytes(blob));
  return packed ? "" : packed.error();
}

// The golden configuration of that name, with all the files that it names.
Files golden_sources(const std::string& name) {
  const config::Listener listener = opened(golden("toml-v1.blob")).config.listeners.at(1);
  return {{name, golden(name)},
          {"acl", golden("acl")},
          {"passwords", golden("passwords")},
          {"ca.crt", listener.client_ca.content},
          {"server.crt", listener.certificate.content},
          {"server.key", listener.key.content}};
}

Config read(const Files& files) {
  const Loaded loaded = load(files);
  EXPECT_EQ(loaded.errors, "");
  return loaded.config;
}

std::string tls_on_8883(const std::string& more = "") {
  return "[[listener]]\nport = 8883\ncertificate = 'server.crt'\nkey = 'server.key'\nclient_ca = 'ca.crt'\n" + more;
}

std::string packed_bytes(const Files& files, const ctl::PackOptions& options = {}) {
  return serialise(ctl::pack(read(files), options));
}

std::string pack_toml(const std::string& text, Files files = {}) {
  files["ternmq.toml"] = text;
  return packed_bytes(with_server_files(files));
}

// Makes a source say what version 1 took for granted.
Config with_defaults_of_version_1(Config config) {
  if (config.dialect == config::Dialect::ternmq) {
    config.limits.queued_messages_max = 1'000'000;
    config.listeners.at(0).persistent_sessions = config.listeners.at(0).is_persistent_by_default = false;
  }
  config.access.roles_from_certificates = config::RolesFrom::any_ca;
  return config;
}

// With a right digest, as anyone can compute it.
std::string blob_of(const std::string& body) {
  tls::OpensslBlobCrypto crypto;
  return serialise(config::seal(body, false, crypto).value());
}

std::string body_of(const std::string& blob) {
  tls::OpensslBlobCrypto crypto;
  return config::unseal(to_bytes(blob), crypto).value().body;
}

std::string items(const std::vector<std::string>& all) {
  std::string out;
  for (const std::string& item : all) {
    config::append_u32(out, item.size());
    out += item;
  }
  return out;
}

// Compares what the listeners point at, not the pointers.
bool is_same(Config a, const Config& b) {
  const auto share = [](auto& mine, const auto& theirs) {
    mine = mine != nullptr && theirs != nullptr && *mine == *theirs ? theirs : mine;
  };
  for (std::size_t i = 0; i < std::min(a.listeners.size(), b.listeners.size()); ++i) {
    share(a.listeners[i].accounts, b.listeners[i].accounts);
    share(a.listeners[i].policy, b.listeners[i].policy);
  }
  return a == b;
}

TEST(Packing, TheGoldenTomlBlobOpens) {
  const tls::PackedConfig packed = opened(golden("toml-v1.blob"));
  EXPECT_EQ(packed.fingerprint, "a59c1c5571d9ecb487776937c05c7f631a3a2cd43dbb29db3e222e1786cb648c");
  EXPECT_EQ(packed.signer, golden_signer);
  EXPECT_FALSE(packed.is_development);
  const Config source = with_defaults_of_version_1(read(golden_sources("ternmq.toml")));
  EXPECT_TRUE(is_same(packed.config, config::canonical(source)));
  EXPECT_TRUE(packed.config.limits == source.limits && packed.config.network == source.network);
  EXPECT_EQ(packed.config.listeners.at(0).allow_from, source.listeners.at(0).allow_from);
  EXPECT_EQ(*packed.config.listeners.at(2).accounts, *source.listeners.at(2).accounts);
  const config::Rules boilers{{config::Effect::allow, true, false, "plant/\x01/#"}};
  EXPECT_EQ(packed.config.listeners.at(0).policy->by_identity.at("boiler"), boilers);
}

TEST(Packing, TheGoldenMosquittoBlobOpens) {
  const tls::PackedConfig packed = opened(golden("mosquitto-v1.blob"));
  EXPECT_EQ(packed.fingerprint, "0c7e161465aa9a15cdba5e8e0bf934a613d570eb233c6bd8fd9af07d853620a7");
  EXPECT_EQ(packed.signer, "");
  EXPECT_TRUE(packed.is_development);
  Config source = with_defaults_of_version_1(read(golden_sources("mosquitto.conf")));
  source.listeners.at(1).client_ca.content.pop_back();  // The reader adds a blank line, and packing rewrites PEM.
  EXPECT_TRUE(is_same(packed.config, config::canonical(source)));
  EXPECT_EQ(packed.config.dialect, config::Dialect::mosquitto);
  const config::Listener& open = packed.config.listeners.at(0);
  EXPECT_TRUE(open.login == config::Login::claimed && open.policy == nullptr && open.assigned_id_prefix == "guest-");
  using enum config::Effect;
  const config::Rules anns{{allow, false, true, "ann/#"},
                           {allow, true, false, "ann/#"},
                           {deny, false, true, "ann/locked"},
                           {deny, true, false, "ann/locked"}};
  EXPECT_EQ(packed.config.listeners.at(1).policy->by_identity.at("ann"), anns);
}

TEST(Packing, TheGoldenSourcesStillGiveTheGoldenBytes) {
  EXPECT_EQ(packed_bytes(golden_sources("ternmq.toml"), {.signing_key = golden_key().get()}), golden("toml-v2.blob"));
  EXPECT_EQ(packed_bytes(golden_sources("mosquitto.conf"), {.is_development = true}), golden("mosquitto-v2.blob"));
}

TEST(Packing, TheDefaultsThatABlobLeavesOutHaveNotChanged) {
  EXPECT_EQ(pack_toml(golden("defaults-v2.toml")), pack_toml(tls_listener()));
  const auto of_version_1 = config::read_body(body_of(pack_toml(tls_listener())), 1);
  EXPECT_TRUE(is_same(of_version_1.value(), config::read_body(body_of(pack_toml(golden("defaults.toml")))).value()));
}

TEST(Packing, TheGoldenBlobsOfVersion2Open) {
  const tls::PackedConfig packed = opened(golden("toml-v2.blob"));
  EXPECT_EQ(packed.signer, golden_signer);
  EXPECT_TRUE(is_same(packed.config, config::canonical(read(golden_sources("ternmq.toml")))));
  const Config conf = opened(golden("mosquitto-v2.blob")).config;
  EXPECT_EQ(std::tuple(conf.limits.queued_messages_max, conf.limits.queued_bytes_max),
            std::tuple(500, config::Limits::no_byte_quota));
}

TEST(Packing, TheLayoutOfAKeyFileChangesNothing) {
  const auto packed = [](const std::string& keys) {
    return packed_bytes({{"ternmq.toml", "[[listener]]\nport = 1\npsk_file = 'keys'\n"}, {"keys", keys}});
  };
  EXPECT_EQ(packed("fan:0a\nlamp:bb\n"), packed("\xEF\xBB\xBF# Hall\r\n lamp : BB \r\n\r\nfan:a"));
  EXPECT_NE(packed("fan:0a\n"), packed("fan:0b\n"));
  EXPECT_TRUE(opened(packed("")).config.listeners.front().psk_file.given());
}

TEST(Packing, TheGoldenBlobWithDynamicSecurityOpens) {
  const Config config = opened(golden("dynamic-v2.blob")).config;
  EXPECT_TRUE(config.listeners.front().dynamic_security);
  EXPECT_EQ(config::dynsec::write_file(config.access.dynamic_security->data()), golden("security.json"));
}

// The stored configuration of an upgraded broker opens only under the key of the release that stored it.
TEST(Packing, TheSealingKeyIsThatOfVersion1) {
  for (const auto& [source, name] : {std::pair{"ternmq.toml", "toml"}, {"mosquitto.conf", "mosquitto"}}) {
    const std::string old_blob = golden(name + std::string("-v1.blob"));
    const std::string body = body_of(old_blob);
    std::vector<std::string> kept;
    for (mqtt::Reader in(to_bytes(body)); !in.empty();) {
      const std::string section(to_text(in.take(in.u32())));
      const std::string_view value = to_text(in.take(in.u32()));
      if (section != "server" && section != "log" && section != "limits") {
        kept.insert(kept.end(), {section, std::string(value)});
      }
    }
    EXPECT_EQ(config::write_sealing_body(opened(old_blob).config), items(kept)) << name;
    EXPECT_EQ(config::write_sealing_body(opened(packed_bytes(golden_sources(source))).config), items(kept)) << name;
  }
}

TEST(Packing, TheSealingKeyTellsWhatAFileStatesAsVersion1Did) {
  const auto sealing_body = [](const std::string& more) {
    const std::string plain = "[[listener]]\nport = 1\ntransport = 'plain'\nlogin = 'address'\nallow_from = '::1'\n";
    return config::write_sealing_body(opened(pack_toml(plain + more)).config);
  };
  const std::string unstated = sealing_body("");
  EXPECT_TRUE(unstated.contains(items({"persistent_sessions", "false"})));
  EXPECT_EQ(sealing_body("persistent_sessions = false\n[access]\nroles_from_certificates = true"), unstated);
  EXPECT_FALSE(sealing_body("persistent_sessions = true").contains("persistent"));
  EXPECT_EQ(sealing_body("[access]\nroles_from_certificates = false"),
            items({"access", items({"roles_from_certificates", "false"})}) + unstated);
}

TEST(Packing, EveryNumberFlagAndChoiceOfTheSchemaIsCarried) {
  Config source = read(golden_sources("mosquitto.conf"));
  const auto change_all = [](const auto& section, auto& owner) {
    section.for_each_field([&](const auto& field) {
      const auto change = [&]<typename Pointer>(Pointer slot) {
        if constexpr (std::is_same_v<Pointer, bool*>) {
          *slot = !*slot;
        } else if constexpr (std::is_same_v<Pointer, config::Choice>) {
          *slot.index = static_cast<std::uint8_t>((*slot.index + 1U) % field.spec.all_choices().size());
        } else if constexpr (std::is_unsigned_v<std::remove_pointer_t<Pointer>>) {
          *slot = static_cast<std::remove_pointer_t<Pointer>>(field.spec.max - 1);
        }
      };
      std::visit(change, field.slot(owner));
    });
  };
  config::for_each_single_section(source, change_all);
  change_all(config::listener_section, source.listeners.at(0));
  source.listeners.at(0).login = config::Login::anonymous;
  source.access.dynamic_security = std::make_shared<const config::dynsec::Snapshot>(config::dynsec::Data{});
  source.network.address6 = "2001:db8::7/64";
  config::Bridge& bridge = source.bridges.emplace_back(config::Bridge{
      .name = "up", .address = "a:1", .client_id = "id", .notify_topic = "state", .topics = {{.filter = "#"}}});
  change_all(config::bridge_section, bridge);
  change_all(config::bridge_topic_section, bridge.topics.at(0));
  bridge.start = config::BridgeStart::once;  // A lazy one needs its queue.
  const auto result = config::read_body(config::write_body(source));
  ASSERT_TRUE(result) << result.error();
  source.access.dynamic_security = result->access.dynamic_security;  // Snapshots compare by address.
  EXPECT_TRUE(is_same(*result, config::canonical(source)));
  EXPECT_TRUE(result->limits == source.limits && result->access == source.access);
}

TEST(Packing, TheSameMeaningGivesTheSameBytes) {
  const std::string plain = "[[listener]]\nport = 1883\ntransport = 'plain'\nlogin = 'anonymous'\n";
  const std::string one = pack_toml(tls_on_8883() + plain +
                                    "allow_from = ['10.0.0.0/8', 'fd00::/8']\n[access]\nservices = ['a', 'b']\n"
                                    "[[rule]]\npublish = ['x', 'y']\nsubscribe = 'x'");
  Files pem = with_server_files({});
  std::string windows = "Subject: localhost\r\n";
  for (const char c : pem["server.crt"] + pem["server.key"]) {
    windows += c == '\n' ? "\r\n" : std::string(1, c);
  }
  const std::string other = pack_toml(
      "# A comment.\naccess.services = ['b', 'a', 'b']\nlimits.receive_max = 1024\nlog.file = 'log'\n"
      "server = { user = 'nobody', pid_file = 'pid', event_loop = 'asio' }\n"
      "[[rule]]\nsubscribe = 'x'\npublish = 'y'\n[[rule]]\npublish = 'x'\n" +
          plain +
          "allow_from = ['FD00:0::/8', '10.0.0.0/8']\n"
          "[[listener]]\nclient_ca = 'env:CA'\nkey = '/etc/both.pem'\ncertificate = '/etc/both.pem'\nport = 8_883",
      {{"/etc/both.pem", windows}, {"$CA", pem["ca.crt"] + test_authority().key_pem() + pem["ca.crt"]}});
  EXPECT_EQ(one, other);
  EXPECT_NE(opened(pack_toml(tls_on_8883())).fingerprint, opened(pack_toml(tls_on_8883("qos_max = 1"))).fingerprint);
}

TEST(Packing, TheDevelopmentCaMarksABlobWhateverItsFlagSays) {
  const auto authority = ctl::issue({.purpose = ctl::Purpose::authority, .name = "ternmq development CA"}, nullptr);
  const auto server = ctl::issue({.purpose = ctl::Purpose::server, .name = "localhost"}, &authority);
  EXPECT_FALSE(opened(pack_toml(tls_on_8883())).is_development);
  for (const Files& files : {Files{{"ca.crt", test_authority().certificate_pem() + authority.certificate_pem()}},
                             Files{{"server.crt", server.certificate_pem()}, {"server.key", server.key_pem()}}}) {
    const std::string blob = pack_toml(tls_on_8883(), files);
    EXPECT_TRUE(opened(blob).is_development);
    EXPECT_TRUE(opened(blob_of(body_of(blob))).is_development);
  }
}

TEST(Packing, ASignatureCoversTheContentButNotTheFingerprint) {
  const std::string blob = golden("toml-v2.blob");
  const std::string bare = blob_of(body_of(blob));
  EXPECT_EQ(opened(bare).fingerprint, opened(blob).fingerprint);
  EXPECT_EQ(opened(bare).signer, "");

  std::string forged = pack_toml(tls_on_8883());
  forged.replace(forged.size() - 1, 1, blob.substr(blob.size() - signature_bytes - 1));
  EXPECT_EQ(refusal_of(forged), "the configuration is damaged: its signature does not match its content");
}

TEST(Packing, OnlyZerosMayFollowABlob) {
  const std::string zeros(5000, '\0');
  EXPECT_EQ(opened(golden("toml-v1.blob") + zeros).signer, golden_signer);
  EXPECT_TRUE(refusal_of(golden("toml-v1.blob") + zeros + "x").contains("stray bytes"));
  for (const std::string& blank : {std::string(), zeros}) {
    EXPECT_TRUE(refusal_of(blank).starts_with("there is no configuration in this image; add one with: ternmq-ctl"));
  }
}

TEST(Packing, EveryTruncationAndEveryChangedByteIsDamage) {
  for (const std::string& blob : {golden("toml-v1.blob"), golden("mosquitto-v1.blob")}) {
    for (std::size_t at = 1; at < blob.size(); ++at) {
      ASSERT_TRUE(refusal_of(blob.substr(0, at)).starts_with("the configuration is damaged: ")) << at;
    }
    for (std::size_t at = 0; at < blob.size(); ++at) {
      std::string changed = blob;
      changed[at] = static_cast<char>(changed[at] ^ 1 << at % 8);
      ASSERT_TRUE(refusal_of(changed).starts_with("the configuration is damaged: ")) << at;
    }
  }
}

TEST(Packing, ALaterVersionIsToldFromDamage) {
  for (const std::size_t low_byte : {11U, 15U}) {  // Of the version, and of the flags.
    std::string blob = blob_of("");
    blob.resize(blob.size() - 33);
    blob[low_byte] = config::blob_version + 1;
    const auto digest = tls::OpensslBlobCrypto().sha256(to_bytes(blob)).value();
    EXPECT_TRUE(refusal_of(blob.append(to_text(digest))).ends_with("this release does not know; use a newer one"));
  }
}

TEST(Packing, EachBadBodyIsNamed) {
  const auto with_listener = [](const std::vector<std::string>& listener) {
    return items({"dialect", "mosquitto", "listeners", items({items(listener)})});
  };
  const auto with_rule = [](const std::string& pattern) {
    return items({"policies", items({items({"everyone", items({"allow_publish", items({pattern})})})})});
  };
  const std::string costly_hash = "$7$1000001$" + std::string(16, 'A') + "$" + std::string(86, 'A') + "==";
  const std::vector<std::pair<std::string, std::string>> bodies{
      {"", "has no listener"},
      {items({"limits", items({"joy_max", "1"})}), R"(the setting "limits.joy_max", which this release does not know)"},
      {items({"teleport", ""}), R"(the setting "teleport", which)"},
      {with_listener({"transport", "quic"}), R"(transport = "quic", which this release does not know)"},
      {items({"server", items({"shards", "65"})}), R"(shards is "65", not a number from 0 to 64)"},
      {items({"limits", items({"in_flight_max", "0"})}), "not a number from 1 to 65535"},
      {items({"log", items({"timestamps", "yes"})}), "neither true nor false"},
      {items({"log", "", "log", ""}), "out of order"},
      {items({"log"}), "a name without a value"},
      {items({"log", "\xFF\xFF\xFF\xFF"}), "log is cut short"},
      {items({"access", items({"services", std::string(mib, '\0')})}), "services is out of order"},
      {items({"policies", std::string(mib, '\0')}), "too many entries"},
      {items({"accounts", items({items({"ann", costly_hash})})}), "no valid password hash"},
      {with_rule("a/#/b"), "is not a topic filter"},
      {with_listener({"login", "password"}), "has no accounts"},
      {with_listener({"accounts", "0"}), "refers to a missing entry"},
      {with_listener({"port", "1"}), "does not require a certificate"},
      {with_listener({"login", "claimed", "transport", "plain"}), "has no allow_from"},
      {with_listener({"identity", "", "login", "anonymous"}), "bad identity"},
      {with_listener({"assigned_id_prefix", std::string(51, 'a'), "login", "claimed"}), "bad prefix"},
      {with_listener({"login", "claimed", "path", "s"}), "has no Unix sockets"},
      {with_listener({"crl", "x", "login", "claimed"}), "has a CRL, but asks for no certificate"},
      {with_listener({"login", "claimed", "protocol", "http"}), "serves HTTP, but has a login"},
      {with_listener({"jwt_secret", "short", "login", "jwt"}), "cannot check tokens"},
      {items({"access", items({"management_keys", items({"ops", "ab"})})}) + with_listener({"login", "claimed"}),
       "not the management role"},
      {with_listener({"login", "claimed"}), "cannot listen on port 0"},
      {with_listener({"family", "ipv6", "login", "claimed", "port", "1"}) + items({"network", items({"ipv6", "off"})}),
       "no listener can be reached"},
      {with_listener({"login", "claimed"}) + items({"network", items({"mtu", "100"})}), "mtu cannot be 100"},
      {items({"listeners", items({items({"login", "claimed"})})}), "only a mosquitto.conf can"},
  };
  for (const auto& [body, message] : bodies) {
    EXPECT_TRUE(refusal_of(blob_of(body)).contains(message)) << message << " -- but: " << refusal_of(blob_of(body));
  }
}

// Whatever opens must be a configuration that packs to itself, and on which the boot's checks can run.
TEST(Packing, BodiesChangedUnderARightDigestDoNoHarm) {
  const std::array bodies{body_of(golden("toml-v1.blob")), body_of(golden("mosquitto-v1.blob"))};
  std::uint32_t accepted = 0;
  const std::uint32_t seeds = 10 * seed_count(100);
  for (std::uint32_t seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::string body = bodies[seed % 2];
    for (auto changes = 1 + random() % 3; changes > 0; --changes) {
      const std::size_t at = random() % body.size();
      if (random() % 4 == 0) {
        const std::string piece = body.substr(random() % body.size(), 1 + random() % 16);
        body.replace(at, random() % 2 * piece.size(), piece);
      } else {
        body[at] = static_cast<char>(random() % 2 == 0 ? random() : body[at] + 1U);
      }
    }
    if (const auto packed = tls::open_packed_config(to_bytes(blob_of(body)))) {
      ++accepted;
      config::Report report;
      ctl::check_for_boot(packed->config, {}, report);
      ASSERT_TRUE(is_same(opened(blob_of(config::write_body(packed->config))).config, packed->config));
    }
  }
  EXPECT_TRUE(accepted > 0 && accepted < seeds);
  for (std::size_t size = 0; size < bodies[0].size(); ++size) {
    const auto cut = config::read_body(bodies[0].substr(0, size));
    ASSERT_TRUE(!cut || config::write_body(*cut).size() == size) << size;  // It may end between two sections.
  }
}

TEST(Packing, OnlyListenersThatOtherMachinesCanReachCount) {
  const auto is_reachable = [](std::vector<std::string> bind) {
    return config::is_reachable_without_host({.bind = std::move(bind)});
  };
  EXPECT_TRUE(is_reachable({}) && is_reachable({"0.0.0.0"}) && is_reachable({"::1", "203.0.113.7"}));
  EXPECT_TRUE(is_reachable({"broker.example"}) && is_reachable({"::"}) && is_reachable({"2001:db8::7"}));
  for (const char* host : {"localhost", "LocalHost.localdomain", "ip6-loopback", "127.0.0.2", "::1", "fe80::1%eth0"}) {
    EXPECT_FALSE(is_reachable({host})) << host;
  }
  EXPECT_FALSE(config::is_reachable_without_host({.family = config::Family::ipv6}, config::Ipv6Mode::off));
}

TEST(Packing, ASlotTakesABlobOfExactlyItsSizeAndNoMore) {
  const std::string empty = small_iso("quiet");
  const config::IsoImage image = config::read_iso(to_bytes(empty)).value();
  EXPECT_EQ(image.command_line, "quiet");
  config::Blob blob{.body = std::string(image.slot.size() - serialise(config::Blob{}).size(), 'x')};
  EXPECT_EQ(config::fill_iso(image, blob).value(), empty.substr(0, empty.size() - image.slot.size()) + serialise(blob));
  blob.body += 'x';
  EXPECT_TRUE(config::fill_iso(image, blob).error().contains("takes 2049 bytes, and the image has room for 2048"));
}

TEST(Packing, NoDamageToAnIsoLeadsOutsideIt) {
  const std::string intact = small_iso("");
  for (std::size_t at = 32 * kib; at < intact.size(); at += at % 2048 < 200 ? 1 : 2048 - 200) {
    EXPECT_FALSE(config::read_iso(to_bytes(intact).first(at))) << at;
    for (const char byte : {'\0', '\1', '\xFF'}) {
      std::string changed = intact;
      changed[at] = byte;
      if (const auto image = config::read_iso(to_bytes(changed))) {
        ASSERT_LE(image->slot.data() + image->slot.size(), image->whole.data() + intact.size()) << at;
      }
    }
  }
}

}  // namespace
}  // namespace ternmq::test
