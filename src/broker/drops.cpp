#include "broker/drops.hpp"

#include "broker/core.hpp"

namespace ternmq::broker {
namespace {

constexpr auto period = std::chrono::seconds{10};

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

void Drops::record(DropReason reason, Recipient subject, std::string_view topic, std::uint64_t count) {
  const auto index = static_cast<std::size_t>(reason);
  counts_[index] += count;
  period_ends_at_ = std::min(period_ends_at_, core_.now.run + period);
  const std::uint64_t key = key_of(subject);
  Entry& entry = entries_[(key * drop_facts.size() + index) % entries_.size()];
  if (entry.name.empty()) {
    entry = {key, reason, name_of(subject)};
    const DropFacts& facts = drop_facts[index];
    core_.log.print(facts.level, "{}: dropped {} ({}): {}{}", entry.name, count, facts.name, facts.explanation,
                    topic.empty() ? "" : "; topic " + quote(topic));
  } else {
    (entry.subject == key && entry.reason == reason ? entry.unlogged : unnamed_[index]) += count;
  }
}

void Drops::end_period() {
  const auto report = [&](std::string_view name, std::size_t reason, std::uint64_t count) {
    if (count != 0) {
      const DropFacts& facts = drop_facts[reason];
      core_.log.print(facts.level, "{}: dropped {} more ({}): {}", name, count, facts.name, facts.explanation);
    }
  };
  for (Entry& entry : entries_) {
    report(entry.name, static_cast<std::size_t>(entry.reason), entry.unlogged);
    entry = {};
  }
  for (std::size_t reason = 0; reason < unnamed_.size(); ++reason) {
    report("other clients", reason, std::exchange(unnamed_[reason], 0));
  }
  period_ends_at_ = never;
}

}  // namespace ternmq::broker
