// The files that users write, and the blob that is made of them.
#include "config/blob/blob_body.hpp"
#include "config/blob/iso_image.hpp"
#include "config/dynsec/control_commands.hpp"
#include "config/dynsec/security_file.hpp"
#include "fuzz/target.hpp"
#include "support/certificates.hpp"
#include "support/small_iso.hpp"
#include "tls/packed_config.hpp"

namespace ternmq::fuzz {
namespace {

// The first step is the file that is named, and the others are those that it may refer to.
void load_files(const std::string& name, std::string_view input) {
  static const test::Files certificates = test::with_server_files({{"$SECRET", "secret"}});
  const std::array<std::string, 6> names{name, "passwords", "acl", "conf.d/more.conf", "security.json", "keys"};
  test::Files files = certificates;
  files[name];
  for (std::size_t index = 0; const Step& step : steps_of(input)) {
    files[names.at(index++ % names.size())] = step.text();
  }
  if (const test::Loaded loaded = test::load(files); loaded.errors.empty()) {
    std::ignore = config::read_body(config::write_body(loaded.config));
  }
}

void run_toml(std::string_view input) { load_files("ternmq.toml", input); }

Inputs toml_seeds() {
  const std::string listener = test::tls_listener();
  return {
      script({golden("config/golden/ternmq.toml"), golden("config/golden/passwords")}),
      golden("config/golden/defaults.toml") + listener,
      listener + "protocol = 'websocket'\norigins = ['https://a.example:443/', 'http://[::1]:8080', '*']\n",
      listener + "[[bridge]]\nname = 'b'\naddress = '[::1]:8883'\nca = 'ca.crt'\n[[bridge.topic]]\nfilter = 't/#'\n",
  };
}

void run_mosquitto(std::string_view input) { load_files("mosquitto.conf", input); }

Inputs mosquitto_seeds() {
  const std::string with_plugin =
      "plugin_load d mosquitto_dynamic_security.so\nplugin_opt_config_file security.json\npsk_file keys\n"
      "listener 1\npsk_hint h\nmount_point m/\naccept_protocol_versions 4, 5\nplugin_use d\n";
  return {
      script(
          {with_plugin, "", "", "", golden("config/golden/security.json"), "lamp:00112233445566778899aabbccddeeff\n"}),
      script({golden("config/golden/mosquitto.conf"), golden("config/golden/passwords"), golden("config/golden/acl")}),
      script({"include_dir conf.d\npersistence true\nlog_dest stdout\nlistener 0 /run/m.sock\nprotocol websockets\n",
              "", "",
              "connection up\naddress a:1 b:2\nbridge_cafile ca.crt\nrestart_timeout 1 9\ntopic # both 1 a/ \"\"\n"}),
  };
}

// Whatever the commands do, the next start must read the file that they leave.
void run_control(std::string_view input) {
  namespace dynsec = config::dynsec;
  config::Report report;
  static const dynsec::Data before =
      dynsec::read_file({"security.json", golden("config/golden/security.json")}, report);
  dynsec::Result result =
      dynsec::run_commands(before, input, [](std::string_view) { return before.clients.at("admin").password; });
  std::ignore = result.finish({});
  if (result.changed) {
    const std::string written = dynsec::write_file(*result.changed);
    const dynsec::Snapshot after(dynsec::read_file({"security.json", written}, report));
    TERNMQ_ASSERT(report.errors.empty() && dynsec::write_file(after.data()) == written);
  }
}

Inputs control_seeds() {
  Inputs seeds;
  for (const char* const name :
       {"createClient", "modifyClient", "deleteClient", "addGroupClient", "listClients", "modifyGroup", "deleteGroup",
        "setAnonymousGroup", "modifyRole", "deleteRole", "addRoleACL", "setDefaultACLAccess"}) {
    seeds.push_back(fmt::format(
        R"({{"commands":[{{"command":"{}",{}}}]}})", name,
        R"("username":"ann","groupname":"house","rolename":"lamps","password":"p","clientid":"c",)"
        R"("verbose":true,"count":1,"offset":1,"priority":2,"acltype":"subscribePattern","topic":"a/#",)"
        R"("roles":[{"rolename":"quiet"}],"groups":[{"groupname":"guests","priority":1}],)"
        R"("clients":[{"username":"bob"}],"acls":[{"acltype":"publishClientSend","topic":"%u","allow":true}])"));
  }
  return seeds;
}

enum class Wrapping : std::uint8_t { body, blob, iso };

// The first byte says what the rest is. An ISO starts at its descriptor.
void run_blob(std::string_view input) {
  Step step(input);
  const Wrapping wrapping = step.pick(std::array{Wrapping::body, Wrapping::blob, Wrapping::iso});
  if (wrapping == Wrapping::blob) {
    std::ignore = tls::open_packed_config(step.bytes());
  } else if (wrapping == Wrapping::iso) {
    const std::string bytes = std::string(32 * kib, '\0') + step.text();
    if (const auto image = config::read_iso(to_bytes(bytes))) {
      TERNMQ_ASSERT(config::fill_iso(*image, {.body = "b"}, "k").value_or(bytes).size() == bytes.size());
    }
  } else if (const auto read = config::read_body(to_text(step.bytes()))) {
    const std::string written = config::write_body(*read);
    TERNMQ_ASSERT(config::write_body(config::read_body(written).value()) == written);
  }
}

Inputs blob_seeds() {
  Inputs seeds{head(Wrapping::iso) + test::small_iso("signer=0").substr(32 * kib)};
  for (const char* const path :
       {"config/golden/toml-v1.blob", "config/golden/mosquitto-v1.blob", "config/golden/toml-v2.blob"}) {
    const std::string blob = golden(path);
    seeds.push_back(head(Wrapping::blob) + blob);
    seeds.push_back(head(Wrapping::body) + config::write_body(tls::open_packed_config(to_bytes(blob)).value().config));
  }
  return seeds;
}

}  // namespace

std::vector<Target> config_targets() {
  return {{"toml", run_toml, toml_seeds},
          {"mosquitto", run_mosquitto, mosquitto_seeds},
          {"control", run_control, control_seeds},
          {"blob", run_blob, blob_seeds}};
}

}  // namespace ternmq::fuzz
