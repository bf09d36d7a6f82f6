// ternmq-ctl's command line.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "config/password_file.hpp"
#include "config/schema.hpp"
#include "ctl/commands.hpp"

namespace {

using namespace ternmq;
using ctl::Purpose;

void add_cert_kind(CLI::App& cert, const std::string& kind, const std::string& help, ctl::Request defaults) {
  const auto command = std::make_shared<ctl::CertCommand>(ctl::CertCommand{.request = std::move(defaults)});
  ctl::Request& request = command->request;
  CLI::App& app = *cert.add_subcommand(kind, help);
  if (request.purpose == Purpose::server) {
    app.add_option("hosts", request.hosts, "The names and addresses by which clients reach it")->required();
  } else if (request.purpose == Purpose::client) {
    app.add_option("name", request.name, "Its identity, and the name of its files")->required();
  } else {
    app.add_option("name", request.name, "The CA's name")->capture_default_str();
  }
  app.add_option("--dir", command->directory, "Where the CA is, and where files are written")->default_str(".");
  app.add_option_function<int>(
         "--days", [&request](int days) { request.validity = std::chrono::days{days}; }, "How long it is valid")
      ->check(CLI::Range(1, 36'500))
      ->default_str(std::to_string(request.validity.count()));
  const auto set_key_type = [&request](const std::string& name) {
    using enum ctl::KeyType;
    request.key_type =
        std::map<std::string, ctl::KeyType>{{"ecdsa", ecdsa}, {"ed25519", ed25519}, {"rsa", rsa}}.at(name);
  };
  app.add_option_function<std::string>("--key-type", set_key_type, "P-256, Ed25519 or RSA 2048")
      ->check(CLI::IsMember({"ecdsa", "ed25519", "rsa"}))
      ->default_str("ecdsa");
  if (request.purpose != Purpose::authority) {  // A replaced CA would orphan every device.
    app.add_flag("--force", command->replaces, "Replace files that exist");
  }
  app.callback([command] { ctl::run(*command); });
}

void add_cert(CLI::App& app) {
  CLI::App& cert = *app.add_subcommand("cert", "Make a CA, and issue certificates")->require_subcommand(1);
  add_cert_kind(cert, "ca", "Make ca.crt and ca.key",
                {.purpose = Purpose::authority, .name = "ternmq CA", .validity = std::chrono::days{7300}});
  add_cert_kind(cert, "server", "Issue server.crt and server.key", {.purpose = Purpose::server});
  add_cert_kind(cert, "device", "Issue a certificate for one device's own topics", {});
  add_cert_kind(cert, "service", "Issue a certificate for all devices' topics", {.role = config::Role::service});
  add_cert_kind(cert, "operator", "Issue a certificate that may read $SYS", {.role = config::Role::operator_role});
}

void add_passwd(CLI::App& app) {
  const auto command = std::make_shared<ctl::PasswdCommand>();
  CLI::App& passwd = *app.add_subcommand("passwd", "Set a password, read from the terminal or standard input");
  passwd.add_option("file", command->file, "The password file; it is created if need be")->required();
  passwd.add_option("name", command->name, "The account")->required();
  passwd.add_flag("--delete", command->deletes, "Delete the account instead");
  passwd.add_option("--rounds", command->rounds, "PBKDF2 rounds. Each login spends them on a shard's thread")
      ->check(CLI::Range(1U, config::password_rounds_max))
      ->capture_default_str();
  passwd.callback([command] { ctl::run(*command); });
}

// An empty value, as from an unset variable, must not pass for a flag that was left out.
std::string check_is_not_empty(const std::string& value) { return value.empty() ? "the value is empty" : ""; }

CLI::Option* add_file(CLI::App& app, const std::string& name, std::string& path, const std::string& help) {
  return app.add_option(name, path, help)->type_name("FILE")->check(check_is_not_empty);
}

void add_network_flags(CLI::App& pack, config::NetworkFlags& flags) {
  const auto set_mode = [&flags](const std::string& name) {
    using enum config::NetworkMode;
    flags.mode =
        std::map<std::string, config::NetworkMode>{{"auto", automatic}, {"dhcp", dhcp}, {"static", fixed}}.at(name);
  };
  pack.add_option_function<std::string>("--network", set_mode, "auto tries DHCP first, and then --address")
      ->check(CLI::IsMember({"auto", "dhcp", "static"}));
  pack.add_option("--address", flags.address, "The static address and its prefix, as in 203.0.113.7/24");
  pack.add_option("--gateway", flags.gateway, "The router for the static address");
  pack.add_option("--mtu", flags.mtu, "From 576 to 9000");
}

void add_pack(CLI::App& parent) {
  const auto command = std::make_shared<ctl::PackCommand>();
  CLI::App& pack = *parent.add_subcommand("pack", "Pack a configuration and its files for the unikernel");
  add_file(pack, "file", command->file, "A *.toml file, or under any other name a mosquitto.conf")->required();
  add_file(pack, "-o,--output", command->output, "The blob or ISO to write. It holds private keys")->required();
  add_file(pack, "--iso", command->iso_template, "Fill this template, or refill this ISO, and write an ISO");
  add_file(pack, "--sign", command->signing_key_file, "Sign it with this Ed25519 key");
  pack.add_flag("--development", command->is_development, "Mark it so that a release image refuses it");
  add_network_flags(pack, command->network);
  pack.callback([command] { ctl::run(*command); });
}

void add_show(CLI::App& parent) {
  const auto command = std::make_shared<ctl::ShowCommand>();
  CLI::App& show = *parent.add_subcommand("show", "Print a packed configuration, without its secrets");
  add_file(show, "file", command->file, "A blob or an ISO")->required();
  show.callback([command] { ctl::run(*command); });
}

void add_verify(CLI::App& parent) {
  const auto command = std::make_shared<ctl::VerifyCommand>();
  CLI::App& verify = *parent.add_subcommand("verify", "Check a packed configuration as a boot would");
  add_file(verify, "file", command->file, "A blob or an ISO")->required();
  verify.add_option("--signer", command->signer, "The key that must have signed it: 64 hex digits, or a PEM file")
      ->type_name("PUBLIC_KEY")
      ->check(check_is_not_empty);
  verify.callback([command] { ctl::run(*command); });
}

void add_keygen(CLI::App& parent) {
  const auto command = std::make_shared<ctl::KeygenCommand>();
  CLI::App& keygen = *parent.add_subcommand("keygen", "Make a key that signs configurations");
  add_file(keygen, "file", command->file, "Where to write the private key, in PEM")->required();
  keygen.callback([command] { ctl::run(*command); });
}

void add_config(CLI::App& app) {
  CLI::App& parent = *app.add_subcommand("config", "Work with configurations")->require_subcommand(1);
  add_pack(parent);
  add_show(parent);
  add_verify(parent);
  add_keygen(parent);
  parent.add_subcommand("reference", "Print every TOML key, as Markdown")->callback([] {
    fmt::print("{}", config::markdown_reference());
  });
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Manages certificates, passwords and configuration for ternmq.", "ternmq-ctl");
  app.require_subcommand(1);
  app.failure_message(CLI::FailureMessage::help);
  app.set_version_flag("--version", "ternmq-ctl " TERNMQ_VERSION);
  add_cert(app);
  add_passwd(app);
  add_config(app);
  CLI11_PARSE(app, argc, argv);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "ternmq-ctl: %s\n", error.what());
  return 1;
}
