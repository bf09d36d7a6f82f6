#include "net/tcp/tcp_secrets.hpp"

namespace ternmq::net {
namespace {

// From its lowest bit up, a cookie holds the window shift (4 bits), SACK (1), the MSS (3), and a signature (24).
constexpr std::uint32_t no_shift = 0x0F;
constexpr std::uint32_t sack_bit = 0x10;
constexpr unsigned mss_position = 5;
constexpr std::uint32_t cookie_options_mask = 0xFF;
constexpr std::array<std::uint16_t, 8> cookie_mss{256, 536, 1200, 1340, 1400, 1420, 1440, 1460};

}  // namespace

std::uint64_t TcpSecrets::hash(const Flow& flow) {
  if (!hash_) [[unlikely]] {
    auto& key = hash_.emplace().key;
    for (std::uint32_t at = 0; at < key.size(); at += 4) {
      put32(&key[at], static_cast<std::uint32_t>(digest(Purpose::hash_key, {}, {}, at, 0)));
    }
  }
  return hash_of(flow, *hash_);
}

TcpSecrets::Origin TcpSecrets::origin(const Ip& local, const Flow& flow) {
  const std::uint64_t secret = digest(Purpose::origin, local, flow, 0, 0);
  const auto ticks = context_.now.time_since_epoch() / std::chrono::microseconds{4};
  return {Seq{static_cast<std::uint32_t>(secret)} + ticks, static_cast<std::uint32_t>(secret >> 32)};
}

Seq TcpSecrets::make_cookie(const Ip& local, const Flow& flow, Seq peer_start, const SynOptions& offer) {
  std::uint32_t mss_index = cookie_mss.size() - 1;
  while (mss_index > 0 && cookie_mss[mss_index] > (offer.mss == 0 ? 536 : offer.mss)) {
    --mss_index;
  }
  const std::uint32_t option_bits =
      offer.window_shift.value_or(no_shift) | (offer.permits_sack ? sack_bit : 0) | mss_index << mss_position;
  return sign(local, flow, peer_start, current_period(), option_bits);
}

std::optional<SynOptions> TcpSecrets::check_cookie(const Ip& local, const Flow& flow, Seq peer_start, Seq cookie) {
  const std::uint32_t option_bits = cookie.value & cookie_options_mask;
  if (cookie != sign(local, flow, peer_start, current_period(), option_bits) &&
      cookie != sign(local, flow, peer_start, current_period() - 1, option_bits)) {
    return std::nullopt;
  }
  SynOptions offer{.mss = cookie_mss[option_bits >> mss_position], .permits_sack = (option_bits & sack_bit) != 0};
  if ((option_bits & no_shift) != no_shift) {
    offer.window_shift = static_cast<std::uint8_t>(option_bits & no_shift);
  }
  return offer;
}

std::uint64_t TcpSecrets::digest(Purpose purpose, const Ip& local, const Flow& flow, std::uint32_t first,
                                 std::uint32_t second) {
  std::array<std::uint8_t, 45> input{std::to_underlying(purpose)};
  std::uint8_t* at = flow.remote.is_v4() ? put(put(&input[1], local.v4()), flow.remote.v4())
                                         : put_ip6(put_ip6(&input[1], local), flow.remote);
  at = put32(put32(put16(put16(at, flow.remote_port), flow.local_port), first), second);
  return context_.handler.keyed_digest({input.data(), at});
}

Seq TcpSecrets::sign(const Ip& local, const Flow& flow, Seq peer_start, std::uint32_t period,
                     std::uint32_t option_bits) {
  const std::uint64_t signature = digest(Purpose::cookie, local, flow, peer_start.value, period << 8 | option_bits);
  return Seq{(static_cast<std::uint32_t>(signature) & ~cookie_options_mask) | option_bits};
}

std::uint32_t TcpSecrets::current_period() const {
  return static_cast<std::uint32_t>(context_.now.time_since_epoch() / cookie_period);
}

}  // namespace ternmq::net
