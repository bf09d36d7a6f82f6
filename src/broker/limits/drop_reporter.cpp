#include "broker/limits/drop_reporter.hpp"

#include "base/text.hpp"
#include "broker/model/group.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

constexpr auto period = std::chrono::seconds{10};
constexpr std::size_t names_per_reason_max = 32;

std::uint64_t key_of(Recipient subject) {
  if (subject.session != nullptr) {
    return std::uint64_t{subject.session->id.generation} << 32 | subject.session->id.slot;
  }
  return subject.group != nullptr ? subject.group->node->hash : 0;
}

std::string name_of(Recipient subject) {
  if (const Session* const session = subject.session) {
    return session->connection != nullptr ? describe(*session->connection) : "client " + quote(session->client_id());
  }
  return subject.group != nullptr ? "group " + quote(subject.group->name) : "the broker";
}

}  // namespace

void DropReporter::record(DropReason reason, Recipient subject, std::string_view topic, std::uint64_t count) {
  const auto index = static_cast<std::size_t>(reason);
  context_.counters.drops[index] += count;
  const DropReasonInfo& reason_info = drop_reason_info[index];
  if (!context_.log.wants(reason_info.level)) {
    return;
  }
  period_ends_at_ = std::min(period_ends_at_, context_.now.run + period);
  auto& [named, others] = by_reason_[index];
  if (const auto known = named.find(key_of(subject)); known != named.end()) {
    known->second.unlogged += count;
  } else if (named.size() == names_per_reason_max) {
    others += count;
  } else {
    const std::string& name = named[key_of(subject)].name = name_of(subject);
    context_.log.print(reason_info.level, "{}: dropped {} ({}): {}{}", name, count, reason_info.name,
                       reason_info.explanation, topic.empty() ? "" : "; topic " + quote(topic));
  }
}

void DropReporter::end_period() {
  for (std::size_t index = 0; index < by_reason_.size(); ++index) {
    const DropReasonInfo& reason_info = drop_reason_info[index];
    const auto report = [&](std::string_view name, std::uint64_t count) {
      if (count != 0) {
        context_.log.print(reason_info.level, "{}: dropped {} more ({}): {}", name, count, reason_info.name,
                           reason_info.explanation);
      }
    };
    const Unlogged unlogged = std::exchange(by_reason_[index], {});
    for (const auto& [key, subject] : unlogged.named) {
      report(subject.name, subject.unlogged);
    }
    report("other clients", unlogged.others);
  }
  period_ends_at_ = never;
}

}  // namespace ternmq::broker
