// Asks one server for the time, by SNTP or NTS.
#pragma once
#include <memory>

#include "net/host/stack.hpp"
#include "net/wire/ntp_wire.hpp"
#include "tls/nts.hpp"

namespace ternmq::net {

struct ClockState {
  RunTime now;
  Duration wall_at_zero{};  // The wall clock less the run time.
  WallTime floor;
};

struct TimeSample {
  Duration wall_at_zero{};
  Ip from;
  bool is_authenticated = false;
};

// Its dials and its connection are tagged with its index. The stack's handler forwards their events to it.
class TimeServer : Pinned {
 public:
  // The context is null for SNTP.
  TimeServer(Stack& stack, const ClockState& clock, std::uint32_t index, std::string address, SSL_CTX* nts)
      : stack_(stack), clock_(clock), index_(index), address_(std::move(address)), nts_(nts) {}

  [[nodiscard]] static DialTag dial_tag(std::uint32_t index) { return DialTag{first_dial_tag + index}; }
  static constexpr std::uint64_t first_dial_tag = std::uint64_t{1} << 63;

  void begin(bool is_time_known);
  void advance();
  [[nodiscard]] RunTime next_deadline() const { return due_; }
  [[nodiscard]] bool is_done() const { return outcome_.has_value(); }
  // An error says why it gave no usable time.
  [[nodiscard]] const std::expected<TimeSample, std::string>& outcome() const {
    return *outcome_;
  }  // NOLINT(bugprone-unchecked-optional-access)
  [[nodiscard]] const std::string& address() const { return address_; }

  void on_dialed(Handle handle);
  void on_dial_failed(std::string_view why) { fail(std::string(why)); }
  void on_received(Bytes bytes);
  void on_receiving_ended() { fail("the key server closed the connection"); }
  void on_sent();
  void on_resolved(const Flow& flow);
  [[nodiscard]] bool on_datagram(const Flow& flow, Bytes packet);

 private:
  void fail(std::string why);
  void hang_up();
  void send_output();
  void resolve();
  void ask();
  [[nodiscard]] bool protect(std::string& request);
  [[nodiscard]] bool take_cookies(Bytes packet, const NtsFields& fields);

  Stack& stack_;
  const ClockState& clock_;
  std::uint32_t index_;
  std::string address_;
  SSL_CTX* nts_;
  bool is_time_known_ = false;
  bool has_denied_access_ = false;
  RunTime due_ = never;
  std::optional<std::expected<TimeSample, std::string>> outcome_;

  std::unique_ptr<tls::NtsExchange> exchange_;
  Handle handle_{};
  bool is_sending_ = false;
  KeyResponse granted_;
  tls::NtsKey to_server_;
  tls::NtsKey to_client_;

  std::optional<Flow> flow_;
  int tries_ = 0;
  RunTime asked_at_;
  std::uint64_t token_ = 0;
  std::array<std::uint8_t, 32> identifier_{};
};

}  // namespace ternmq::net
