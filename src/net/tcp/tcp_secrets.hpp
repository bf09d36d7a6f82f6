// The numbers that an attacker must not guess: initial sequence numbers, timestamp offsets and SYN cookies.
#pragma once
#include <optional>

#include "base/keyed_hash.hpp"
#include "net/link/context.hpp"
#include "net/wire/tcp_wire.hpp"

namespace ternmq::net {

class TcpSecrets {
 public:
  // A cookie is valid for one to two of these periods.
  static constexpr Duration cookie_period = std::chrono::seconds{64};

  struct Origin {
    Seq sequence;
    std::uint32_t timestamp_offset = 0;
  };

  explicit TcpSecrets(Context& context) : context_(context) {}

  [[nodiscard]] std::uint64_t hash(const Flow& flow);
  // RFC 6528. Both numbers go on rising from one connection of a flow to the next.
  [[nodiscard]] Origin origin(const Ip& local, const Flow& flow);
  [[nodiscard]] Seq make_cookie(const Ip& local, const Flow& flow, Seq peer_start, const SynOptions& offer);
  // The offer comes back with its MSS rounded down.
  [[nodiscard]] std::optional<SynOptions> check_cookie(const Ip& local, const Flow& flow, Seq peer_start, Seq cookie);

 private:
  enum class Purpose : std::uint8_t { hash_key, origin, cookie };

  std::uint64_t digest(Purpose purpose, const Ip& local, const Flow& flow, std::uint32_t first, std::uint32_t second);
  Seq sign(const Ip& local, const Flow& flow, Seq peer_start, std::uint32_t period, std::uint32_t option_bits);
  [[nodiscard]] std::uint32_t current_period() const;

  Context& context_;
  std::optional<KeyedHash> hash_;  // Made at first use: the handler may still be under construction with the stack.
};

}  // namespace ternmq::net
