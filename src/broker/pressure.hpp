// Decides what happens when a queue grows: hold its publishers for a while, then shed, and at its quota drop.
#pragma once
#include <optional>

#include "broker/dispatcher.hpp"
#include "broker/drop_reason.hpp"

namespace ternmq::broker {

class Pressure : public Part {
 public:
  using Part::Part;

  // Whether the message may be queued. If not, the drop is recorded. Either way the publisher may now be held.
  [[nodiscard]] bool admits(Recipient recipient, const Publication& publication, mqtt::Qos qos);
  void note_queued(Recipient recipient, RunTime expires_at);
  // After the queue has shrunk, or its recipient has gone offline.
  void relax(Recipient recipient);
  void note_changed_filters(Session& session);
  // Before the recipient is destroyed.
  void forget(Recipient recipient);

  [[nodiscard]] bool is_full(const Backlog& backlog) const;
  // Far from any limit.
  [[nodiscard]] bool is_light(const Backlog& backlog) const;

  // Whether the next message should not wait in memory, if it need not.
  [[nodiscard]] bool belongs_on_disk(Recipient recipient);

  Backlog& backlog_of(Recipient recipient);
  void on_timer(Strain& strain);

 private:
  [[nodiscard]] std::optional<DropReason> want_of_room(Recipient recipient, mqtt::Qos qos, std::size_t message_bytes);
  // Whether the backlog has reached this part of the mark at which holding starts.
  [[nodiscard]] bool reaches_mark(std::uint64_t messages, std::uint64_t bytes, unsigned divisor) const;

  [[nodiscard]] std::uint64_t overshoot_bytes() const;
  [[nodiscard]] Duration budget() const;

  Strain& strain_of(Recipient recipient);
  void enter(Strain& strain, Strain::Phase phase);
  void set_timer(Strain& strain);
  void hold(Strain& strain, const Publisher& publisher);
  void tell_publisher(const Publisher& publisher, bool is_held);
  void announce_fullness(Strain& strain, bool is_full);
  void announce_filters(Strain& strain);
  void purge_expired(Strain& strain);
};

}  // namespace ternmq::broker
