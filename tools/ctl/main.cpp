// ternmq-ctl's command line.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "broker/admin/signed_command.hpp"
#include "config/validate/password_file.hpp"
#include "ctl/commands/commands.hpp"
#include "ctl/commands/disk_commands.hpp"
#include "ctl/commands/import_command.hpp"
#include "ctl/commands/live_commands.hpp"
#include "daemon/storage/worker_process.hpp"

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
    app.add_option("name", request.name, "The client's identity, which also names its files")->required();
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
  if (request.purpose != Purpose::authority) {  // Replacing the CA would invalidate every certificate.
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

void add_rounds(CLI::App& app, std::uint32_t& rounds) {
  app.add_option("--rounds", rounds, "PBKDF2 rounds. More rounds make each login slower")
      ->check(CLI::Range(1U, config::password_rounds_max))
      ->capture_default_str();
}

void add_passwd(CLI::App& app) {
  const auto command = std::make_shared<ctl::PasswdCommand>();
  CLI::App& passwd = *app.add_subcommand("passwd", "Set a password, read from the terminal or standard input");
  passwd.add_option("file", command->file, "The password file; it is created if need be")->required();
  passwd.add_option("name", command->name, "The account")->required();
  passwd.add_flag("--delete", command->deletes, "Delete the account instead");
  add_rounds(passwd, command->rounds);
  passwd.callback([command] { ctl::run(*command); });
}

// An empty value, as from an unset variable, must not be treated like an omitted flag.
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
  pack.add_option("--mtu", flags.mtu, "The MTU, from 576 to 9000 bytes");
}

void add_pack(CLI::App& parent) {
  const auto command = std::make_shared<ctl::PackCommand>();
  CLI::App& pack = *parent.add_subcommand("pack", "Pack a configuration and its files for the unikernel");
  add_file(pack, "file", command->file, "A *.toml file; any other name is read as a mosquitto.conf")->required();
  add_file(pack, "-o,--output", command->output, "The blob or ISO to write. It holds private keys")->required();
  add_file(pack, "--iso", command->iso_template, "Write an ISO, based on this template or configured ISO");
  add_file(pack, "--sign", command->signing_key_file, "Sign it with this Ed25519 key");
  add_file(pack, "--disk-key", command->disk_key_file, "Put this key in the ISO, which then encrypts the disk")
      ->needs("--iso");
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
  CLI::App& verify = *parent.add_subcommand("verify", "Check a packed configuration as the unikernel does at boot");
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

void add_import(CLI::App& parent) {
  const auto command = std::make_shared<ctl::ImportCommand>();
  CLI::App& import = *parent.add_subcommand("import", "Write a TOML file that does what a mosquitto.conf does");
  add_file(import, "file", command->file, "The mosquitto.conf")->required();
  add_file(import, "-o,--output", command->output, "The TOML file to write")->required();
  import.add_flag("--force", command->replaces, "Replace files that exist");
  import.callback([command] { ctl::run(*command); });
}

void add_reference(CLI::App& parent) {
  const auto command = std::make_shared<ctl::ReferenceCommand>();
  CLI::App& reference = *parent.add_subcommand("reference", "Print every TOML key, as Markdown");
  reference.add_flag("--mosquitto", command->is_for_mosquitto,
                     "Print how each mosquitto.conf option is handled instead");
  reference.callback([command] { ctl::run(*command); });
}

void add_config(CLI::App& app) {
  CLI::App& parent = *app.add_subcommand("config", "Work with configurations")->require_subcommand(1);
  add_pack(parent);
  add_show(parent);
  add_verify(parent);
  add_keygen(parent);
  add_import(parent);
  add_reference(parent);
}

void add_acl(CLI::App& app) {
  const auto command = std::make_shared<ctl::ExplainCommand>();
  CLI::App& acl = *app.add_subcommand("acl", "Inspect a configuration's access rules")->require_subcommand(1);
  CLI::App& explain = *acl.add_subcommand("explain", "Show which rule decides what a client may do with a topic");
  explain.add_option("topic", command->topic, "A topic name or a topic filter")->required();
  add_file(explain, "-c,--config-file", command->file, "A *.toml file, or a mosquitto.conf")->required();
  explain.add_option("--identity", command->identity, "The client's user name, or the name in its certificate");
  explain.add_option("--client-id", command->client_id, "Its client id, for an ACL's %c");
  const auto set_role = [command](const std::string& name) {
    command->role = static_cast<config::Role>(std::ranges::find(config::role_names, name) - config::role_names.begin());
  };
  explain.add_option_function<std::string>("--role", set_role, "Its role (default: as [access] lists it, else device)")
      ->check(CLI::IsMember(std::vector<std::string>(config::role_names.begin(), config::role_names.end())));
  explain.add_option("--port", command->port, "The port of the listener that it uses (default: all)");
  explain.callback([command] { ctl::run(*command); });
}

void add_release(CLI::App& app) {
  const auto command = std::make_shared<ctl::ReleaseCommand>();
  CLI::App& release = *app.add_subcommand("release", "Work with releases")->require_subcommand(1);
  CLI::App& verify = *release.add_subcommand("verify", "Check a release's signature, and the files that it covers");
  add_file(verify, "directory", command->directory, "Where SHA256SUMS and SHA256SUMS.sig are")
      ->type_name("PATH")
      ->required();
  verify.add_option("files", command->files, "Check only these files (default: all in SHA256SUMS)")
      ->check(check_is_not_empty);
  verify.add_option("--signer", command->signer, "The releaser's key: 64 hex digits, or a PEM file")
      ->type_name("PUBLIC_KEY")
      ->check(check_is_not_empty)
      ->required();
  verify.callback([command] { ctl::run(*command); });
}

void add_image_flags(CLI::App& verb, ctl::DiskCommand& command) {
  verb.add_option("--size", command.size, "A new image's size, as in 2G. It grows with its disk")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->check(CLI::Range(std::uint64_t{1}, std::uint64_t{1} << 50).description(""))
      ->type_name("SIZE");
  verb.add_option("--sector-bytes", command.sector_bytes, "A new image's sector size")
      ->check(CLI::IsMember({512, 4096}))
      ->capture_default_str();
}

void add_disk(CLI::App& app) {
  CLI::App& disk = *app.add_subcommand("disk", "Work with data directories and disk images")->require_subcommand(1);
  const auto command = std::make_shared<ctl::DiskCommand>();
  const auto add_verb = [&](const char* name, const char* help, void (*run)(const ctl::DiskCommand&),
                            const char* place = "A data directory or a disk image") -> CLI::App& {
    CLI::App& verb = *disk.add_subcommand(name, help);
    add_file(verb, "place", command->place, place)->type_name("PATH")->required();
    if (run != ctl::make_disk_key) {
      add_file(verb, "--key", command->key_file, "The key with which it is encrypted");
    }
    return *verb.callback([command, run] { run(*command); });
  };
  add_verb("inspect", "Show a summary of a store's contents", ctl::inspect_disk);
  add_verb("check", "Read a whole store, and report any damage", ctl::check_disk);
  add_file(add_verb("backup", "Copy a snapshot of a store's state and telemetry", ctl::back_up_disk), "copy",
           command->other, "The directory to make")
      ->type_name("PATH")
      ->required();
  CLI::App& restore =
      add_verb("restore", "Restore a store from its built-in backup, or from --from", ctl::restore_disk);
  add_file(restore, "--from", command->other, "A directory written by ternmq-ctl disk backup")->type_name("PATH");
  restore.add_flag("--empty", command->starts_afresh, "Start with no state instead")->excludes("--from");
  CLI::App& migrate = add_verb("migrate", "Copy a whole store to a directory or a disk image", ctl::migrate_disk);
  add_file(migrate, "target", command->other,
           "The destination. A new one is a disk image if its name ends in .img or .raw")
      ->type_name("PATH")
      ->required();
  migrate.add_flag("--apply", command->applies, "Make the copy. Without this flag it is a dry run");
  migrate.add_flag("--replace", command->replaces, "Overwrite an existing store in the target");
  add_file(migrate, "--new-key", command->new_key_file, "Encrypt the copy with this key instead");
  add_image_flags(migrate, *command);
  CLI::App& create = add_verb("create", "Make a raw disk image", ctl::create_disk, "The image to make");
  add_file(create, "--iso", command->iso, "Install this configured ISO in it, so that it boots");
  create
      .add_flag("--diagnostic", command->is_diagnostic,
                "Leave the configuration out, so that it boots into hardware diagnostics")
      ->needs("--iso");
  add_image_flags(create, *command);
  add_verb("key", "Make a key for encryption at rest", ctl::make_disk_key, "Where to write it");
}

void add_connection_options(CLI::App& app, ctl::LiveBroker& broker) {
  CLI::Option* const host = app.add_option("--host", broker.host, "Connect to the broker on this host");
  host->check(check_is_not_empty);
  app.add_option("--port", broker.port, "Its port (default 1883, or 8883 with --ca)")->needs(host);
  add_file(app, "--ca", broker.ca_file, "Use TLS, and trust this CA")->needs(host);
  CLI::Option* const certificate = add_file(app, "--cert", broker.certificate_file, "Log in with this certificate");
  certificate->needs("--ca")->needs(add_file(app, "--key", broker.key_file, "Its key")->needs(certificate));
  app.add_option("--user", broker.user, "Log in with this name, and the password in TERNMQ_PASSWORD")->needs(host);
  app.add_option("--timeout", broker.timeout_s, "How long to wait for an answer")
      ->check(CLI::Range(1, 86'400).description(""))
      ->type_name("SECONDS")
      ->capture_default_str();
}

// The connection options, plus the local control socket.
void add_operator_options(CLI::App& app, ctl::LiveBroker& broker) {
  CLI::Option* const socket =
      add_file(app, "--socket", broker.socket,
               fmt::format("The control socket (default $TERNMQ_SOCKET, or {})", ctl::LiveBroker::usual_socket));
  add_connection_options(app, broker);
  socket->type_name("PATH")->excludes("--host");
}

void add_telemetry(CLI::App& app) {
  const auto command = std::make_shared<ctl::TelemetryCommand>();
  CLI::App& telemetry = *app.add_subcommand("telemetry", "Print the telemetry log");
  telemetry.add_option("filter", command->filter, "The topic filter")->required();
  telemetry.add_option("--from", command->from, "The start time, as in 2026-03-01T12:00Z, or 2h for two hours ago")
      ->check(check_is_not_empty);
  telemetry.add_option("--to", command->to, "The end time (exclusive)")->check(check_is_not_empty);
  telemetry.add_option("--format", command->format, "JSON lines or CSV")
      ->check(CLI::IsMember({"json", "csv"}))
      ->capture_default_str();
  add_file(telemetry, "--disk", command->place, "Read a data directory or a disk image")->type_name("PATH");
  add_file(telemetry, "--disk-key", command->disk_key_file, "The key with which that is encrypted")->needs("--disk");
  add_operator_options(telemetry, command->broker);
  telemetry.get_option("--disk")->excludes("--host", "--socket");
  telemetry.callback([command] { ctl::run(*command); });
}

// The operands reach `words` in the order in which they are added.
CLI::Option* add_operand(CLI::App& app, std::vector<std::string>& words, const std::string& name,
                         const std::string& help) {
  const auto append = [&words](const std::string& word) { words.push_back(word); };
  return app.add_option_function<std::string>(name, append, help);
}

void add_client_operands(CLI::App& app, std::vector<std::string>& words) {
  add_operand(app, words, "id", "The client id")->required();
  add_operand(app, words, "identity", "The client's identity, if several identities use that id");
}

void add_console(CLI::App& app) {
  const auto command = std::make_shared<ctl::ConsoleCommand>();
  const auto add_verb = [&](const char* name, const char* help, void (*run)(const ctl::ConsoleCommand&)) -> CLI::App& {
    CLI::App& verb = *app.add_subcommand(name, help);
    verb.add_flag("--json", command->is_json, "Print one JSON object");
    add_operator_options(verb, command->broker);
    return *verb.callback([command, run] { run(*command); });
  };
  std::vector<std::string>& operands = command->operands;
  add_verb("status", "Show a running broker's health and metrics", ctl::show_status)
      .add_flag("--check", command->needs_health, "Exit with 1 unless it is healthy");
  add_operand(add_verb("clients", "List who is connected, from where, and what is queued for them", ctl::show_clients),
              operands, "prefix", "List only client ids with this prefix");
  add_client_operands(add_verb("client", "Show one client's subscriptions and queue", ctl::show_client), operands);
  add_operand(add_verb("log", "Show the end of the log", ctl::show_log), operands, "lines", "How many (default 50)")
      ->type_name("UINT");
  add_operand(add_verb("log-level", "Show the log's level, or set it until the next reload", ctl::show_log_level),
              operands, "level", "The new level")
      ->check(CLI::IsMember({"debug", "info", "notice", "warning", "error"}));
  add_verb("devices", "List the device registry", ctl::show_devices);
  add_verb("revoked", "List the certificates, identities and serial numbers that are revoked", ctl::show_revoked);
  add_verb("accounts", "List the accounts that management has set or removed", ctl::show_accounts);
  add_operand(add_verb("audit", "Show the audit log of executed and refused commands", ctl::show_audit), operands,
              "lines", "How many (default 50)")
      ->type_name("UINT");
  add_client_operands(
      add_verb("delete-session", "End a session, with its subscriptions and queue", ctl::delete_session), operands);
  add_verb("reload", "Reload the daemon's configuration files, and report any error", ctl::reload);
  add_verb("reset-time-floor", "Reset the earliest time used for certificate checks to the system clock",
           ctl::reset_time_floor);
}

void add_backup_options(CLI::App& verb, std::string& copy, std::string& disk_key_file) {
  add_file(verb, "copy", copy, "The directory to make")->type_name("PATH")->required();
  add_file(verb, "--disk-key", disk_key_file, "The key of an encrypted store, with which the copy is verified");
}

void add_backup(CLI::App& app) {
  const auto command = std::make_shared<ctl::BackupCommand>();
  CLI::App& backup =
      *app.add_subcommand("backup", "Copy a running daemon's state and telemetry, by its control socket");
  add_backup_options(backup, command->copy, command->disk_key_file);
  add_operator_options(backup, command->broker);
  backup.callback([command] { ctl::run(*command); });
}

void add_top(CLI::App& app) {
  const auto command = std::make_shared<ctl::TopCommand>();
  CLI::App& top = *app.add_subcommand("top", "Watch a running broker's rates");
  const auto is_interval = [](const std::string& text) {
    const double seconds = std::strtod(text.c_str(), nullptr);
    return seconds >= 0.05 && seconds <= 3600 ? "" : "write a number from 0.05 to 3600";
  };
  top.add_option("--interval", command->interval_s, "The time between updates")
      ->check(is_interval)
      ->type_name("SECONDS")
      ->capture_default_str();
  top.add_option("--count", command->count, "Stop after this many updates")
      ->check(CLI::Range(1U, UINT32_MAX).description(""));
  add_operator_options(top, command->broker);
  top.callback([command] { ctl::run(*command); });
}

void add_configure_options(CLI::App& configure, ctl::ManageCommand& command) {
  add_file(configure, "file", command.pack.file, "A *.toml file, a mosquitto.conf, or a blob")->required();
  configure.add_option("--trial", command.trial_s, "It rolls back unless it is confirmed within this time")
      ->check(CLI::Range(1, 86'400).description(""))
      ->type_name("SECONDS")
      ->capture_default_str();
  configure.add_flag("--no-confirm", command.skips_confirming, "Leave it on trial, for a later confirm");
  add_file(configure, "--sign", command.pack.signing_key_file, "Sign the configuration itself with this key");
  configure.add_flag("--development", command.pack.is_development, "Mark it so that a release image refuses it");
  add_network_flags(configure, command.pack.network);
}

void add_management_verbs(CLI::App& manage, ctl::ManageCommand& command) {
  std::vector<std::string>& operands = command.operands;
  const auto add_verb = [&](const char* name, const char* help) -> CLI::App& {
    return *manage.add_subcommand(name, help)->fallthrough();
  };
  const auto add_list_verb = [&](const char* name, const char* help, const char* list, const char* list_help) {
    add_verb(name, help).add_option(list, operands, list_help)->required();
  };
  const char* const forms = "Each is a certificate's file, identity=NAME or serial=HEX";
  add_list_verb("add-device", "Add devices to the registry", "identities", "Their names");
  add_list_verb("remove-device", "Remove devices from the registry", "identities", "Their names");
  add_list_verb("revoke", "Revoke certificates or identities, and disconnect their clients", "what", forms);
  add_list_verb("unrevoke", "Undo a revocation", "what", forms);
  CLI::App& account = add_verb("set-account", "Set a password, read from the terminal or standard input");
  add_operand(account, operands, "name", "The account")->required();
  add_rounds(account, command.rounds);
  add_list_verb("remove-account", "Disable accounts, even those in a password file, and disconnect them", "names",
                "The accounts");
  add_list_verb("forget-account", "Undo set-account or remove-account, so that the password files apply", "names",
                "The accounts");
  add_client_operands(add_verb("disconnect", "Close a client's connection"), operands);
  add_client_operands(add_verb("delete-session", "End a session, with its subscriptions and queue"), operands);
  add_operand(add_verb("delete-retained", "Delete retained messages"), operands, "filter", "The topic filter")
      ->required();
  add_backup_options(add_verb("backup", "Copy a snapshot of the broker's state and telemetry"), command.copy,
                     command.disk_key_file);
  add_configure_options(add_verb("configure", "Try a configuration, and keep it if a new connection works"), command);
  add_verb("confirm", "Keep the configuration that is on trial");
  add_verb("reload", "Reload the daemon's configuration files");
  add_verb("reset-time-floor", "Reset the earliest time used for certificate checks to the system clock");
  add_verb("reboot", "Restart the broker");
}

void add_manage(CLI::App& app) {
  const auto command = std::make_shared<ctl::ManageCommand>();
  CLI::App& manage = *app.add_subcommand("manage", "Change a running broker with a signed command");
  add_file(manage, "--signing-key", command->signing_key_file, "The private key, from ternmq-ctl config keygen")
      ->required();
  manage.add_option("--valid-for", command->valid_for_s, "How long the broker accepts the command")
      ->check(CLI::Range(std::int64_t{1}, broker::SignedCommand::validity_s_max).description(""))
      ->type_name("SECONDS")
      ->capture_default_str();
  manage
      .add_option("--sequence", command->sequence, "The command's sequence number (default: the broker's last plus 1)")
      ->check(CLI::Range(std::int64_t{1}, INT64_MAX).description(""));
  CLI::Option* const json = manage.add_flag("--json", command->is_json, "Print the reply as JSON");
  manage.add_flag("--print", command->only_prints, "Write the signed command to standard output, and do not send it")
      ->excludes(json);
  add_operator_options(manage, command->broker);
  add_management_verbs(manage, *command);
  manage.require_subcommand(1)->callback([command, &manage] {
    command->verb = manage.get_subcommands().front()->get_name();
    ctl::run(*command);
  });
}

}  // namespace

int main(int argc, char** argv) try {
  host::become_worker_if_asked({argv, static_cast<std::size_t>(argc)});
  CLI::App app("Watches and manages a ternmq broker, and makes its certificates, configuration and disks.",
               "ternmq-ctl");
  app.require_subcommand(1);
  app.failure_message(CLI::FailureMessage::help);
  app.set_version_flag("--version", "ternmq-ctl " TERNMQ_VERSION);
  add_console(app);
  add_top(app);
  add_backup(app);
  add_manage(app);
  add_cert(app);
  add_passwd(app);
  add_config(app);
  add_acl(app);
  add_disk(app);
  add_telemetry(app);
  add_release(app);
  CLI11_PARSE(app, argc, argv);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "ternmq-ctl: %s\n", error.what());
  return 1;
}
