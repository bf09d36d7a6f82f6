#include "broker/admin/commands.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "broker/admin/admin_executor.hpp"
#include "broker/admin/command_table.hpp"
#include "broker/admin/command_verifier.hpp"
#include "broker/admin/config_manager.hpp"
#include "broker/auth/time_floor.hpp"
#include "broker/monitor/client_json.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/revocation.hpp"
#include "broker/state/shard_context.hpp"
#include "config/model/rights.hpp"
#include "config/validate/password_file.hpp"

namespace ternmq::broker {
namespace {

using Section = MetadataStore::Section;

constexpr std::size_t operands_max = 10'000;
constexpr std::uint32_t trial_s_max = 86'400;

bool is_name(std::string_view name) {
  return !name.empty() && name.size() <= MetadataStore::name_bytes_max && is_clean_utf8(name);
}

struct Change {
  Section section;
  std::string name;
  std::string value;
};

// As in: "a", "b", "c" and 7 more
std::string list_some(const Tokens& names) {
  constexpr std::size_t listed_max = 3;
  std::string text;
  for (const std::string& name : std::span(names).first(std::min(names.size(), listed_max))) {
    text.append(text.empty() ? "" : ", ").append(quote(name));
  }
  return names.size() > listed_max ? fmt::format("{} and {} more", text, names.size() - listed_max) : text;
}

bool is_in_password_file(const config::Config& config, std::string_view name) {
  return std::ranges::any_of(config.listeners, [&](const config::Listener& listener) {
    return listener.accounts != nullptr && listener.accounts->contains(name);
  });
}

// One run of a command, with a method for each command.
struct CommandRun {
  const CommandDeps& deps;
  const Command& command;
  const Tokens& operands;
  const OnAnswer& done;
  MetadataStore& metadata = deps.context.shared.metadata;

  void refuse(std::string why) const { done(std::unexpected(std::move(why))); }
  void apply_changes() const { deps.admin_executor.apply_on_shards(deps.context.setup, done); }

  // Checks all names before it changes anything. False if it has answered with an error.
  [[nodiscard]] bool put_all(const std::vector<Change>& changes) const {
    std::map<Section, std::size_t> added;
    for (const auto& [section, name, value] : changes) {
      if (!is_name(name)) {
        refuse(fmt::format("{} cannot be a name: it needs 1 to {} bytes of UTF-8, and no control character",
                           quote(name), MetadataStore::name_bytes_max));
        return false;
      }
      if (metadata.find(section, name).empty() &&
          metadata.all(section).size() + ++added[section] > deps.context.limits.devices_max) {
        refuse(fmt::format("that would exceed devices_max, which is {} entries", deps.context.limits.devices_max));
        return false;
      }
    }
    for (const auto& [section, name, value] : changes) {
      metadata.put(deps.journal, section, name, value);
    }
    return true;
  }

  // There is one change for each operand. `absence` completes the sentence "nothing matched NAME ...".
  void erase_all(const std::vector<Change>& changes, std::string_view absence) const {
    Tokens unmatched;
    for (std::size_t i = 0; i < changes.size(); ++i) {
      if (!command.is_repeated && metadata.find(changes[i].section, changes[i].name).empty()) {
        unmatched.push_back(operands[i]);
      }
    }
    std::size_t erased = 0;
    for (const auto& [section, name, value] : changes) {
      erased += name.size() <= MetadataStore::name_bytes_max && metadata.erase(deps.journal, section, name) ? 1U : 0U;
    }
    deps.admin_executor.apply_on_shards(deps.context.setup, [erased, unmatched, absence, then = done](Answer answer) {
      if (unmatched.empty()) {
        (*answer)["removed"] = erased;
        then(std::move(answer));
      } else {
        then(std::unexpected(fmt::format("nothing matched {} {}{}", list_some(unmatched), absence,
                                         erased == 0 ? "" : fmt::format("; others removed: {}", erased))));
      }
    });
  }

  [[nodiscard]] std::vector<Change> each_operand(Section section, std::string_view value = {}) const {
    std::vector<Change> changes;
    for (const std::string& name : operands) {
      changes.push_back({section, name, std::string(value)});
    }
    return changes;
  }

  // Nothing if it has answered with an error.
  [[nodiscard]] std::optional<std::vector<Change>> revocations() const {
    const std::string now = to_iso_second(deps.context.now.wall.time_since_epoch().count());
    std::vector<Change> changes;
    for (const std::string& word : operands) {
      const auto revocation = Revocation::parse(word);
      if (!revocation) {
        refuse(revocation.error());
        return std::nullopt;
      }
      const std::string_view since = metadata.find(revocation->section, revocation->name);
      changes.push_back({revocation->section, revocation->name, since.empty() ? now : std::string(since)});
    }
    return changes;
  }

  [[nodiscard]] bool is_account(std::string_view name) const {
    const std::string_view managed = metadata.find(Section::account, name);
    return (!managed.empty() && managed != no_account) || is_in_password_file(deps.context.config, name);
  }

  [[nodiscard]] bool is_on_record(std::string_view identity) const {
    return !metadata.find(Section::device, identity).empty() || is_account(identity) ||
           config::role_of(deps.context.config.access, identity) != config::Role::device;
  }

  // `absence` is the error if nothing matches.
  void send(AdminTask::Kind kind, std::string_view counted, const std::string& absence) const {
    AdminTask task{.kind = kind, .subject = operands[0]};
    if (operands.size() == 2) {
      task.identity = operands[1];
    }
    deps.admin_executor.run_task(
        std::move(task), deps.context.everyone,
        [counted, absence, is_repeated = command.is_repeated, then = done](const AdminTaskResult& found) {
          if (found.count == 0 && !is_repeated) {
            then(std::unexpected(absence));
          } else {
            then(Json{{counted, found.count}});
          }
        });
  }

  [[nodiscard]] std::string no_client(std::string_view among) const {
    return fmt::format("nothing matched the client id {}{} among the {}; ternmq-ctl clients lists them",
                       quote(operands[0]), operands.size() == 2 ? " of " + quote(operands[1]) : "", among);
  }

  void add_device() const {
    std::vector<Change> changes = each_operand(Section::device);
    for (Change& change : changes) {
      Device device = Device::parse(metadata.find(Section::device, change.name));
      device.is_listed = true;
      change.value = device.to_text();
    }
    if (put_all(changes)) {
      apply_changes();
    }
  }

  void remove_device() const {
    erase_all(each_operand(Section::device), "in the registry, which ternmq-ctl devices lists");
  }

  // An unknown identity is revoked too, since a lost device may have no session or registry entry. It is also reported
  // as an error, since it may be a typing mistake.
  void revoke() const {
    const auto changes = revocations();
    if (!changes) {
      return;
    }
    std::set<std::string, std::less<>> sought;
    for (const auto& [section, name, value] : *changes) {
      if (section == Section::identity && name == command.sender) {
        refuse(quote(name) + " is the sender, who could not undo this; revoke its certificate instead");
        return;
      }
      if (section == Section::identity && !command.is_repeated && !is_on_record(name)) {
        sought.insert(name);
      }
    }
    if (!put_all(*changes)) {
      return;
    }
    AdminTask task = deps.admin_executor.make_apply_task(deps.context.setup);
    task.sought_identities = sought;
    deps.admin_executor.run_task(
        std::move(task), deps.context.everyone, [sought, then = done](const AdminTaskResult& found) {
          Tokens unmatched;
          std::ranges::set_difference(sought, found.identities, std::back_inserter(unmatched));
          if (unmatched.empty()) {
            then(Json{{"closed_clients", found.count}});
          } else {
            then(
                std::unexpected(fmt::format("nothing matched {} among the sessions, devices and accounts; every name "
                                            "was revoked anyway, so check the "
                                            "spelling",
                                            list_some(unmatched))));
          }
        });
  }

  void unrevoke() const {
    if (const auto changes = revocations()) {
      erase_all(*changes, "among the revocations; write it as ternmq-ctl revoked lists it");
    }
  }

  void set_account() const {
    const auto hash = config::parse_hash(operands[1]);
    if (!hash || !config::is_affordable(*hash)) {
      refuse("the hash is not in a password file format, or is too costly to check");
    } else if (put_all({{Section::account, operands[0], operands[1]}})) {
      apply_changes();
    }
  }

  void remove_account() const {
    Tokens unmatched;
    std::ranges::copy_if(operands, std::back_inserter(unmatched),
                         [&](const std::string& name) { return !command.is_repeated && !is_account(name); });
    if (!put_all(each_operand(Section::account, no_account))) {
      return;
    }
    deps.admin_executor.apply_on_shards(deps.context.setup, [unmatched, then = done](Answer answer) {
      if (!unmatched.empty()) {
        answer =
            std::unexpected(fmt::format("nothing matched {} among the accounts; every name was blocked anyway, but "
                                        "only on password listeners: use revoke "
                                        "to block every kind of login",
                                        list_some(unmatched)));
      }
      then(std::move(answer));
    });
  }

  void forget_account() const {
    erase_all(each_operand(Section::account), "among the managed accounts, which ternmq-ctl accounts lists");
  }

  void disconnect() const {
    send(AdminTask::Kind::disconnect_client, "closed_clients", no_client("connected clients"));
  }
  void delete_session() const { send(AdminTask::Kind::delete_session, "deleted_sessions", no_client("sessions")); }

  void delete_retained() const {
    if (const mqtt::Violation* const fault = mqtt::check_topic_filter(operands[0])) {
      refuse(fmt::format("{} is not a topic filter: {}", quote(operands[0]), fault->text));
    } else {
      send(AdminTask::Kind::delete_retained, "deleted_messages",
           fmt::format("nothing matched {} among the retained messages", quote(operands[0])));
    }
  }

  void configure() const {
    const std::uint32_t trial_s = parse_number<std::uint32_t>(operands[0]).value_or(0);
    if (trial_s == 0 || trial_s > trial_s_max) {
      refuse(fmt::format("the time to confirm it must be from 1 to {} seconds", trial_s_max));
    } else {
      deps.config_manager.start_trial(command.attachment, trial_s, done);
    }
  }

  void backup() const { done(deps.admin_executor.backup().begin(command.sender)); }
  void confirm() const { done(deps.config_manager.confirm()); }
  void reload() const { deps.config_manager.reload(done); }

  void reset_time_floor() const {
    done(Json{{"time_floor", to_iso_second(deps.time_floor.reset().time_since_epoch().count())}});
  }

  void reboot() const {
    deps.command_verifier.restart_soon();
    done(Json::object());
  }
};

struct Action {
  void (CommandRun::*run)() const;
  bool resumes_after_restart = true;
};

constexpr auto command_specs = std::to_array<CommandSpec<Action>>({
    {"add-device", "IDENTITY...", "Adds devices to the registry", {&CommandRun::add_device}},
    {"remove-device",
     "IDENTITY...",
     "Removes devices; in allowlist mode, disconnects them too",
     {&CommandRun::remove_device}},
    {"revoke",
     "WHAT...",
     "Disconnects and blocks identity=NAME, serial=HEX or certificate=ISSUER:SERIAL",
     {&CommandRun::revoke}},
    {"unrevoke", "WHAT...", "Undoes a revocation", {&CommandRun::unrevoke}},
    {"set-account", "NAME HASH", "Sets an account on every password listener", {&CommandRun::set_account}},
    {"remove-account",
     "NAME...",
     "Disconnects and blocks accounts, even those in a password file",
     {&CommandRun::remove_account}},
    {"forget-account", "NAME...", "Undoes set-account and remove-account", {&CommandRun::forget_account}},
    {"disconnect", "ID [IDENTITY]", "Closes a client's connection", {&CommandRun::disconnect, false}},
    {"delete-session",
     "ID [IDENTITY]",
     "Ends a session, with its subscriptions and queue",
     {&CommandRun::delete_session}},
    {"delete-retained", "FILTER", "Deletes retained messages", {&CommandRun::delete_retained}},
    {"backup", "", "Starts a backup, and returns a ticket for fetching it", {&CommandRun::backup, false}},
    {"configure", "SECONDS", "Tries the attached configuration for that long", {&CommandRun::configure, false}},
    {"confirm", "", "Keeps the configuration that is on trial", {&CommandRun::confirm}},
    {"reload", "", "Reloads the configuration files", {&CommandRun::reload, false}},
    {"reset-time-floor",
     "",
     "Resets the earliest time for certificate checks to the system clock",
     {&CommandRun::reset_time_floor}},
    {"reboot", "", "Restarts the broker", {&CommandRun::reboot, false}},
});

}  // namespace

void run_command(const CommandDeps& deps, const Command& command, const OnAnswer& done) {
  Tokens operands;
  const auto spec = find_command<Action>(command_specs, command.line, operands);
  if (!spec || operands.size() > operands_max) {
    done(std::unexpected(spec ? fmt::format("a command takes at most {} names", operands_max) : spec.error()));
  } else {
    (CommandRun{deps, command, operands, done}.*(*spec)->action.run)();
  }
}

bool resumes_after_restart(std::string_view line) {
  Tokens operands;
  const auto spec = find_command<Action>(command_specs, line, operands);
  return spec && (*spec)->action.resumes_after_restart;
}

Json describe_commands() { return describe_specs<Action>(command_specs); }

}  // namespace ternmq::broker
