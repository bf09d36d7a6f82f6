#include "broker/commands.hpp"

#include <algorithm>

#include "broker/core.hpp"
#include "broker/portraits.hpp"
#include "broker/verbs.hpp"
#include "config/password_file.hpp"

namespace ternmq::broker {
namespace {

using Section = Ledger::Section;

constexpr std::size_t operands_max = 10'000;
constexpr std::uint32_t trial_s_max = 86'400;

bool is_name(std::string_view name) {
  return !name.empty() && name.size() <= Ledger::name_bytes_max && is_clean_utf8(name);
}

// Takes the forms that OpenSSL prints. Empty if it is none of them.
std::string normal_serial(std::string_view written) {
  std::string digits = to_lower(written);
  for (const std::string_view start : {"serial=", "0x"}) {
    digits.erase(0, digits.starts_with(start) ? start.size() : 0);
  }
  std::erase(digits, ':');
  if (digits.empty() || digits.size() > 128 || digits.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return {};
  }
  return digits.substr(std::min(digits.find_first_not_of('0'), digits.size() - 1));
}

// One command under way.
struct Order {
  Core& core;
  const Words& operands;
  std::string_view attachment;
  const OnAnswer& done;
  Ledger& ledger = core.commons.ledger;

  void refuse(std::string why) const { done(std::unexpected(std::move(why))); }
  void spread() const { core.office.adopt(core.setup, done); }

  // Checks all names before it changes anything. `value_of` gives an entry's new text from its old one.
  template <typename ValueOf>
  void put_all(Section section, const Words& names, ValueOf value_of) const {
    const auto fresh = std::ranges::count_if(names, [&](const auto& it) { return ledger.find(section, it).empty(); });
    if (const auto bad = std::ranges::find_if_not(names, is_name); bad != names.end()) {
      refuse(fmt::format("{} cannot be a name: it needs 1 to {} bytes of UTF-8, and no control character", quote(*bad),
                         Ledger::name_bytes_max));
    } else if (fresh != 0 && ledger.all(section).size() + fresh > core.limits.devices_max) {
      refuse(fmt::format("that would make more than the {} entries of devices_max", core.limits.devices_max));
    } else {
      for (const std::string& name : names) {
        ledger.put(core.journal, section, name, value_of(ledger.find(section, name)));
      }
      spread();
    }
  }

  void erase_all(Section section, const Words& names) const {
    std::size_t erased = 0;
    for (const std::string& name : names) {
      erased += name.size() <= Ledger::name_bytes_max && ledger.erase(core.journal, section, name) ? 1U : 0U;
    }
    core.office.adopt(core.setup, [erased, then = done](Answer answer) { then(answer->plain("removed", erased)); });
  }

  // Nothing once it has refused.
  [[nodiscard]] std::optional<Words> serials() const {
    Words all;
    for (const std::string& written : operands) {
      if (all.emplace_back(normal_serial(written)).empty()) {
        refuse(quote(written) + " is not a serial number in hex, as openssl x509 -serial prints it");
        return std::nullopt;
      }
    }
    return all;
  }

  void send(Errand::Kind kind, std::string_view counted) const {
    Errand errand{.kind = kind, .subject = operands[0]};
    if (operands.size() == 2) {
      errand.identity = operands[1];
    }
    core.office.send_errand(std::move(errand), core.everyone, [counted, then = done](const Findings& found) {
      then(JsonObject().plain(counted, found.count));
    });
  }

  void add_device() const {
    put_all(Section::device, operands, [](std::string_view old) {
      Device device = Device::parse(old);
      device.is_listed = true;
      return device.to_text();
    });
  }

  void remove_device() const { erase_all(Section::device, operands); }

  void revoke() const {
    const std::string now = to_iso_second(core.now.wall.time_since_epoch().count());
    if (const auto all = serials()) {
      put_all(Section::serial, *all, [&](std::string_view old) { return old.empty() ? now : std::string(old); });
    }
  }

  void unrevoke() const {
    if (const auto all = serials()) {
      erase_all(Section::serial, *all);
    }
  }

  void set_account() const {
    const auto hash = config::parse_hash(operands[1]);
    if (!hash || !config::is_affordable(*hash)) {
      refuse("the hash is not one that a password file may hold");
    } else {
      put_all(Section::account, {operands[0]}, [&](std::string_view /*old*/) { return operands[1]; });
    }
  }

  void remove_account() const {
    put_all(Section::account, operands, [](std::string_view /*old*/) { return std::string(no_account); });
  }

  void forget_account() const { erase_all(Section::account, operands); }
  void disconnect() const { send(Errand::Kind::disconnect_client, "closed_clients"); }
  void delete_session() const { send(Errand::Kind::delete_session, "deleted_sessions"); }

  void delete_retained() const {
    if (const mqtt::Violation* const fault = mqtt::check_topic_filter(operands[0])) {
      refuse(fmt::format("{} is not a topic filter: {}", quote(operands[0]), fault->text));
    } else {
      send(Errand::Kind::delete_retained, "deleted_messages");
    }
  }

  void configure() const {
    const std::uint32_t trial_s = parse_number<std::uint32_t>(operands[0]).value_or(0);
    if (trial_s == 0 || trial_s > trial_s_max) {
      refuse(fmt::format("the time to confirm it must be from 1 to {} seconds", trial_s_max));
    } else {
      core.configurations.try_out(attachment, trial_s, done);
    }
  }

  void confirm() const { done(core.configurations.confirm()); }
  void reload() const { core.configurations.reload(done); }

  void reset_time_floor() const {
    done(JsonObject().text("time_floor", to_iso_second(core.time_floor.reset().time_since_epoch().count())));
  }

  void reboot() const {
    core.management.restart_soon();
    done(JsonObject());
  }
};

struct Action {
  void (Order::*run)() const;
  bool outlasts_restart = true;
};

constexpr auto verbs = std::to_array<Verb<Action>>({
    {"add-device", "IDENTITY...", "Lists devices in the registry", {&Order::add_device}},
    {"remove-device", "IDENTITY...", "Takes them out; an allowlist closes them", {&Order::remove_device}},
    {"revoke", "SERIAL...", "Closes and refuses client certificates", {&Order::revoke}},
    {"unrevoke", "SERIAL...", "Admits them again", {&Order::unrevoke}},
    {"set-account", "NAME HASH", "Sets an account on every password listener", {&Order::set_account}},
    {"remove-account", "NAME...", "Closes and refuses accounts, even those of a file", {&Order::remove_account}},
    {"forget-account", "NAME...", "Leaves accounts to the password files again", {&Order::forget_account}},
    {"disconnect", "ID [IDENTITY]", "Closes a client's connection", {&Order::disconnect, false}},
    {"delete-session", "ID [IDENTITY]", "Ends a session, with its subscriptions and queue", {&Order::delete_session}},
    {"delete-retained", "FILTER", "Deletes retained messages", {&Order::delete_retained}},
    {"configure", "SECONDS", "Tries the attached configuration for that long", {&Order::configure, false}},
    {"confirm", "", "Keeps the configuration that is on trial", {&Order::confirm}},
    {"reload", "", "Reads the configuration's files again", {&Order::reload, false}},
    {"reset-time-floor", "", "Takes the clock's word, even if it was later before", {&Order::reset_time_floor}},
    {"reboot", "", "Restarts the broker", {&Order::reboot, false}},
});

}  // namespace

void run_command(Core& core, std::string_view line, std::string_view attachment, const OnAnswer& done) {
  Words operands;
  const auto verb = find_verb<Action>(verbs, line, operands);
  if (!verb || operands.size() > operands_max) {
    done(std::unexpected(verb ? fmt::format("a command takes at most {} names", operands_max) : verb.error()));
  } else {
    (Order{core, operands, attachment, done}.*(*verb)->action.run)();
  }
}

bool outlasts_restart(std::string_view line) {
  Words operands;
  const auto verb = find_verb<Action>(verbs, line, operands);
  return verb && (*verb)->action.outlasts_restart;
}

std::vector<std::string> describe_commands() { return describe_verbs<Action>(verbs); }

}  // namespace ternmq::broker
