// Finds the messages for which a remote broker closes the link, which before MQTT 5 is its only way to refuse one.
#pragma once
#include <array>
#include <cstdint>
#include <map>
#include <optional>

#include "base/time.hpp"

namespace ternmq::broker {

// After two links that ended soon after a message, messages are sent one at a time, each once the last is confirmed. A
// message that then ends three links is rejected. Messages like it are set aside, and tried again later.
class RejectionFinder {
 public:
  struct Sample {
    std::uint64_t kind = 0;  // A hash of the topic, the QoS and the retain flag.
    std::size_t bytes = 0;

    // A limit that refuses this message refuses the other too.
    [[nodiscard]] bool stands_for(const Sample& other) const { return kind == other.kind && bytes <= other.bytes; }
  };

  enum class Finding : std::uint8_t { nothing, suspected, rejected };

  // Returns whether this link starts with one message at a time.
  [[nodiscard]] bool on_up(RunTime now);
  [[nodiscard]] bool sets_aside(const Sample& message) const;
  // Returns whether the next message must wait until this one is confirmed.
  [[nodiscard]] bool on_sent(const Sample& message, RunTime now);
  // The remote broker has taken a message. Returns whether that is the one that the next message waits for.
  bool on_confirmed(const Sample& message, RunTime now);
  [[nodiscard]] std::optional<Sample> unconfirmed() const { return unconfirmed_; }
  [[nodiscard]] Finding on_down(RunTime now);

  [[nodiscard]] RunTime retry_at() const { return retry_at_; }
  // Stops setting messages aside. One more failure rejects each kind again.
  void retry();

 private:
  struct Rejection {
    std::size_t bytes = 0;
    bool is_retried = false;
  };

  [[nodiscard]] const Rejection* rejection_of(const Sample& message) const;
  [[nodiscard]] bool has_passed_before(const Sample& message) const;

  std::map<std::uint64_t, Rejection> rejections_;  // By kind.
  std::array<Sample, 256> passed_{};               // The largest confirmed message of some kinds.
  std::optional<Sample> unconfirmed_;
  Sample suspect_;
  std::uint32_t suspect_failures_ = 0;
  std::uint32_t short_links_ = 0;
  std::uint32_t to_send_alone_ = 0;
  RunTime unchecked_since_;  // When the link came up, or a message sent alone was last confirmed.
  RunTime last_sent_at_ = never;
  RunTime retry_at_ = never;
  Duration retry_wait_{};
};

}  // namespace ternmq::broker
