#include "broker/management.hpp"

#include "broker/commands.hpp"
#include "broker/core.hpp"
#include "broker/portraits.hpp"
#include "broker/words.hpp"

namespace ternmq::broker {
namespace {

constexpr std::size_t audit_entries_max = 5000;
constexpr std::size_t audited_bytes_max = 256;
// So that one command cannot use up all numbers.
constexpr std::uint64_t sequence_step_max = 1'000'000;

// The entry "command" is the sequence number and, until it is done, the identity, the address and the line.
std::array<std::string_view, 4> parts_of_command(const Ledger& ledger) {
  std::string_view rest = ledger.find(Ledger::Section::state, "command");
  std::array<std::string_view, 4> parts;
  std::ranges::generate(parts, [&] { return SignedCommand::take_line(rest); });
  return parts;
}

// A password's hash stays out of the log.
std::string shown(std::string_view line) {
  const auto words = split_words(line);
  const bool has_secret = words && words->size() > 2 && words->front() == "set-account";
  const std::string whole = has_secret ? join_words(std::span(*words).first(2)) : std::string(line);
  return whole.size() > audited_bytes_max ? whole.substr(0, audited_bytes_max) + "..." : whole;
}

}  // namespace

std::string_view Management::unfinished_command(const Ledger& ledger) { return parts_of_command(ledger)[3]; }

std::uint64_t Management::last_sequence() const {
  return parse_number<std::uint64_t>(parts_of_command(core_.commons.ledger)[0]).value_or(0);
}

// Without storage each start makes a new id, which voids the commands whose numbers it has forgotten.
void Management::start() {
  broker_id_ = core_.commons.ledger.find(Ledger::Section::state, "broker");
  if (broker_id_.empty()) {
    std::array<std::uint8_t, 16> random{};
    core_.crypto.fill_random(random);
    broker_id_ = to_hex(random);
  }
  const auto [sequence, identity, address, line] = parts_of_command(core_.commons.ledger);
  if (line.empty()) {
    return;
  }
  const Entry entry{last_sequence(), std::string(identity), std::string(address), std::string(line)};
  core_.office.add_job([this, entry](OnAnswer done) { carry_out(entry, {}, std::move(done)); },
                       [this](const Answer& /*answer*/) {
                         core_.everyone.for_each([&](ShardIndex it) { core_.post.send(it, letter::OpenDoors{}); });
                       });
}

RunTime Management::advance() {
  if (restart_at_ <= core_.now.run) {
    restart_at_ = never;
    core_.commons.supervisor.restart();
  }
  return restart_at_;
}

void Management::restart_soon() {
  core_.log.print(LogLevel::warning, "restarting");
  restart_at_ = std::min(restart_at_, core_.now.run + std::chrono::seconds{1});
}

// The id is stored once someone may sign for it.
void Management::describe(JsonObject& status) {
  if (core_.config.access.management_keys.empty()) {
    return;
  }
  if (core_.commons.ledger.find(Ledger::Section::state, "broker").empty()) {
    core_.commons.ledger.put(core_.journal, Ledger::Section::state, "broker", broker_id_);
  }
  status.text("broker_id", broker_id_).plain("sequence", last_sequence());
}

std::expected<SignedCommand, std::string> Management::authenticate(const Request& request) const {
  const auto& keys = core_.config.access.management_keys;
  const auto key = keys.find(request.identity);
  config::Signature signature;
  if (key == keys.end() || !parse_hex(key->second, signature.signer)) {
    return std::unexpected("management_keys has no key for this identity");
  }
  std::string_view text = request.text;
  const bool has_signature = parse_hex(SignedCommand::take_line(text), signature.value);
  const auto command = SignedCommand::parse(text);
  if (!has_signature || !command) {
    return std::unexpected("this is not a signed command; ternmq-ctl manage makes one");
  }
  if (!core_.crypto.is_valid(signature, to_bytes(text))) {
    return std::unexpected("the signature does not match: the command was altered, or signed with another key");
  }
  return *command;
}

std::optional<std::string> Management::objection_to(const SignedCommand& command) const {
  const std::int64_t now = core_.now.wall.time_since_epoch().count();
  const std::uint64_t last = last_sequence();
  if (command.broker != broker_id_) {
    return "it was signed for another broker; this one is " + broker_id_;
  }
  if (command.valid_until - command.valid_from > SignedCommand::validity_s_max) {
    return fmt::format("it is valid for more than {} seconds", SignedCommand::validity_s_max);
  }
  if (now < command.valid_from || now > command.valid_until) {
    return fmt::format("it {}; the broker's time is {}", now < command.valid_from ? "is not valid yet" : "has expired",
                       to_iso_second(now));
  }
  if (command.sequence <= last) {
    return fmt::format("it is a replay, or was overtaken: its sequence number is not above {}", last);
  }
  if (command.sequence - last > sequence_step_max) {
    return fmt::format("its sequence number is more than {} above the last, {}", sequence_step_max, last);
  }
  if (restart_at_ != never) {
    return "the broker is about to restart";
  }
  if (core_.journal.health() == StoreHealth::failing && command.line != "reboot") {
    return "storage is failing, so only reboot is taken";
  }
  return std::nullopt;
}

void Management::on_command(const Request& request, OnAnswer done) {
  const auto command = authenticate(request);
  const SignedCommand content = command.value_or(SignedCommand{});
  const Entry entry{content.sequence, request.identity, to_string(request.remote), std::string(content.line)};
  if (const auto objection = command ? objection_to(*command) : command.error()) {
    audit(entry, "refused: " + *objection);
    done(std::unexpected(*objection));
    return;
  }
  const std::string undone = fmt::format("\n{}\n{}\n{}", entry.identity, entry.address, entry.line);
  core_.commons.ledger.put(core_.journal, Ledger::Section::state, "command",
                           fmt::format("{}{}", entry.sequence, outlasts_restart(entry.line) ? undone : ""));
  core_.office.once_durable([this, entry, attachment = std::string(content.attachment),
                             done = std::move(done)](bool /*is_stored*/) { carry_out(entry, attachment, done); });
}

void Management::carry_out(const Entry& entry, std::string_view attachment, OnAnswer done) {
  run_command(core_, entry.line, attachment, [this, entry, done = std::move(done)](Answer answer) {
    audit(entry, answer ? "done" : "failed: " + answer.error());
    core_.commons.ledger.put(core_.journal, Ledger::Section::state, "command", fmt::format("{}", entry.sequence));
    core_.office.once_durable([this, entry, done, answer](bool is_stored) mutable {
      if (answer) {
        answer->plain("sequence", entry.sequence).plain("stored", is_stored && core_.journal.is_on());
      }
      done(std::move(answer));
    });
  });
}

// An entry is the time, the sequence number, the identity, the address, the outcome and the command, as words.
void Management::audit(const Entry& entry, std::string_view outcome) {
  Ledger& ledger = core_.commons.ledger;
  const Ledger::Entries& entries = ledger.all(Ledger::Section::audit);
  const std::string command = shown(entry.line);
  core_.log.print(LogLevel::warning, "audit: {} at {}, command {} {}: {}", quote(entry.identity), entry.address,
                  entry.sequence, quote(command), outcome);
  const auto last = entries.empty() ? 0 : parse_number<std::uint64_t>(entries.rbegin()->first);
  ledger.put(core_.journal, Ledger::Section::audit, fmt::format("{:020}", last.value_or(0) + 1),
             join_words(Words{to_iso_time(core_.now.stored()), fmt::format("{}", entry.sequence), entry.identity,
                              entry.address, std::string(outcome.substr(0, audited_bytes_max)), command}));
  if (entries.size() > audit_entries_max) {
    ledger.erase(core_.journal, Ledger::Section::audit, entries.begin()->first);
  }
}

std::vector<std::string> Management::latest_audit(std::size_t count) const {
  const Ledger::Entries& entries = core_.commons.ledger.all(Ledger::Section::audit);
  std::vector<std::string> rows;
  for (auto at = std::prev(entries.end(), static_cast<std::ptrdiff_t>(std::min(count, entries.size())));
       at != entries.end(); ++at) {
    Words words = split_words(at->second).value_or(Words{});
    words.resize(6);
    JsonObject row;
    row.text("time", words[0]).plain("sequence", parse_number<std::uint64_t>(words[1]).value_or(0));
    row.text("identity", words[2]).text("address", words[3]).text("command", words[5]).text("outcome", words[4]);
    rows.push_back(row.str());
  }
  return rows;
}

}  // namespace ternmq::broker
