#include "broker/delivery/queue_warnings.hpp"

#include "base/text.hpp"
#include "broker/delivery/backpressure.hpp"
#include "broker/delivery/queue_shares.hpp"
#include "broker/delivery/shared_groups.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

constexpr std::size_t warnings_per_shard_max = 32;
// Lower than the 50 % at which a warning begins, so that a queue near that level does not flood the log.
constexpr std::uint64_t warning_ends_below_percent = 40;

// Quotes text for a shell: an operator will paste the command, and the text comes from a client.
std::string to_shell_word(std::string_view word) {
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:@";
  if (word.find_first_not_of(plain) == std::string_view::npos) {
    return std::string(word);
  }
  std::string quoted = "'";
  for (const char c : word) {
    quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  }
  return quoted + "'";
}

// Names the identity too, since different identities can use the same client id.
std::string delete_command(std::string_view client_id, std::string_view identity, std::string_view socket) {
  const bool names_identity = !identity.empty() && is_clean_utf8(identity);
  const std::string names = (is_clean_utf8(client_id) ? to_shell_word(client_id) : "ID") +
                            (names_identity ? " " + to_shell_word(identity) : "");
  const std::string flag = socket.empty() ? "" : " --socket " + to_shell_word(socket);
  return client_id.starts_with('-') || identity.starts_with('-')
             ? fmt::format("ternmq-ctl delete-session{} -- {}", flag, names)
             : fmt::format("ternmq-ctl delete-session {}{}", names, flag);
}

}  // namespace

// When many small queues of one identity add up, only the first gets a warning.
bool QueueWarnings::needs_warning(const BackpressureState& backpressure, QueueShares::Level level) const {
  if (!is_high(level) || own_count_ == warnings_per_shard_max) {
    return false;
  }
  const std::uint32_t key = backpressure_.backlog_of(backpressure.recipient).charge.identity_key;
  return level.is_heavy || level.is_full ||
         std::ranges::none_of(warnings_, [&](const auto& it) { return it.second->identity_key == key; });
}

QueueWarning QueueWarnings::compose(Recipient recipient, QueueShares::Level level) const {
  const DeliveryQueue& backlog = backpressure_.backlog_of(recipient);
  QueueWarning warning{.identity_key = backlog.charge.identity_key, .percent = level.percent};
  std::string_view kind = "session";
  const std::string_view socket = context_.config.server.control_socket;
  std::string advice =
      socket.empty() ? "No control socket is configured: restart with one, or send the following as a signed command. "
                     : "";
  if (const Session* const session = recipient.session) {
    warning.name = session->client_id();
    kind = context_.is_bridge_listener(session->actor().listener) ? "bridge" : kind;
    advice +=
        "If it will never fetch them, end it with: " + delete_command(warning.name, session->name.identity(), socket);
  } else {
    warning.name = recipient.group->name;
    kind = "group";
    if (const Group::Member* const member = recipient.group->any_member()) {
      advice += "If nobody will fetch them, end the session of each member, as with: " +
                delete_command(member->client_id, member->principal.identity, socket);
    }
  }
  warning.text = fmt::format("the {} {} has {} queued, and {} % of {} is used; QoS 1 and 2 publishes for it {}. {}",
                             kind, quote(warning.name), to_size_text(backlog.charge.bytes), level.percent,
                             warning.identity_key != 0 ? "its identity's share of the disk" : "its share of the memory",
                             level.is_full ? "are refused" : "will be refused if it goes on growing", advice);
  return warning;
}

void QueueWarnings::update(BackpressureState& backpressure, QueueShares::Level level) {
  const bool is_new = backpressure.warning == 0;
  if (is_new && !needs_warning(backpressure, level)) {
    return;
  }
  if (!level.is_full && level.percent < warning_ends_below_percent) {
    --own_count_;
    backpressure.has_warned_of_refusals = false;
    broadcast(std::exchange(backpressure.warning, 0), nullptr);
    return;
  }
  if (is_new) {
    ++own_count_;
    backpressure.warning = ++last_serial_ * config::shards_max + context_.self;
  }
  const bool is_news = (level.is_full && !std::exchange(backpressure.has_warned_of_refusals, true)) || is_new;
  if (std::exchange(backpressure.warned_percent, level.percent) != level.percent || is_news) {
    const auto warning = std::make_shared<const QueueWarning>(compose(backpressure.recipient, level));
    broadcast(backpressure.warning, warning);
    if (is_news) {
      context_.log.print(level.is_full ? LogLevel::error : LogLevel::warning, "{}", warning->text);
    }
  }
}

void QueueWarnings::broadcast(std::uint64_t number, const std::shared_ptr<const QueueWarning>& warning) {
  const msg::QueueWarningChanged change{number, warning};
  on_shard_message(context_.self, change);
  context_.others.for_each([&](ShardIndex shard) { channel_.send(shard, change, Lane::control); });
}

void QueueWarnings::on_shard_message(ShardIndex /*from*/, const msg::QueueWarningChanged& change) {
  if (change.warning != nullptr) {
    warnings_[change.number] = change.warning;
  } else {
    warnings_.erase(change.number);
  }
}

}  // namespace ternmq::broker
