// Payloads that carry their publisher, sequence number and due time, and a check of the payload and topic.
#pragma once
#include <chrono>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

#include "base/buffer.hpp"

namespace ternmq::load {

using Clock = std::chrono::steady_clock;

struct Stamp {
  std::uint32_t publisher = 0;
  std::uint64_t number = 0;
  Clock::time_point due;
};

// Three words, and then a fixed pattern. Only the process that wrote them reads them, so they use host byte order.
class Payloads {
 public:
  static constexpr std::size_t bytes_min = 24;

  explicit Payloads(std::size_t size) : pattern_(size - bytes_min) {
    std::uint32_t state = 1;
    for (std::uint8_t& byte : pattern_) {
      state = state * 1'664'525 + 1'013'904'223;
      byte = static_cast<std::uint8_t>(state >> 24);
    }
  }

  [[nodiscard]] std::size_t size() const { return bytes_min + pattern_.size(); }

  void append(Buffer& out, std::string_view topic, const Stamp& stamp) const {
    Head head{stamp.number << publisher_bits | stamp.publisher, stamp.due.time_since_epoch().count(), 0};
    head.check = check_of(head, topic);
    std::uint8_t* const at = out.extend(size());
    std::memcpy(at, &head, sizeof(head));
    copy_bytes(at + sizeof(head), pattern_);
  }

  [[nodiscard]] std::optional<Stamp> read(std::string_view topic, Bytes payload) const {
    if (payload.size() != size() || to_text(payload.subspan(bytes_min)) != to_text(pattern_)) {
      return std::nullopt;
    }
    Head head{};
    std::memcpy(&head, payload.data(), sizeof(head));
    if (head.check != check_of(head, topic)) {
      return std::nullopt;
    }
    return Stamp{static_cast<std::uint32_t>(head.origin % (1U << publisher_bits)), head.origin >> publisher_bits,
                 Clock::time_point(Clock::duration(head.due))};
  }

 private:
  static constexpr unsigned publisher_bits = 24;

  struct Head {
    std::uint64_t origin;
    Clock::rep due;
    std::uint64_t check;
  };
  static_assert(sizeof(Head) == bytes_min);

  // Multiplying by an odd number is invertible, so a change to any one word changes the result.
  static std::uint64_t check_of(const Head& head, std::string_view topic) {
    return std::hash<std::string_view>{}(topic) + head.origin * 0x9E37'79B9'7F4A'7C15 +
           static_cast<std::uint64_t>(head.due) * 0xD1B5'4A32'D192'ED03;
  }

  std::vector<std::uint8_t> pattern_;
};

}  // namespace ternmq::load
