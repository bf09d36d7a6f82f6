// What time servers say.
#include "fuzz/target.hpp"
#include "net/host.hpp"
#include "net/time/time_client.hpp"

namespace ternmq::net::test {
namespace {

using namespace std::string_literals;
using namespace fuzz;

// A client with three servers, any of which answer its last request with the same bytes.
class TimeRun : Pinned {
 public:
  TimeRun() : client_(settings_, host_.stack, host_) {
    host_.meet_gateway();
    host_.on_flow = [this](DialTag dial, const Flow& flow) { client_.server_of(dial)->on_resolved(flow); };
    host_.awaits = [this](const Flow& flow, Bytes packet) { return client_.on_datagram(flow, packet); };
    host_.work = [this] { move_clock(client_.advance()); };
    turn({});
  }

  void make(Step step) {
    const int wait = step.byte();
    host_.now = wait < 128 ? host_.now + wait * 10ms : std::max(host_.now, client_.next_deadline());
    turn({arp_frame({false, gateway_mac, gateway_address, our_mac, our_address})});
    const unsigned who = step.byte();
    if ((who & 8) != 0) {
      client_.start_over();
    }
    for (std::size_t server = 0; server < requests_.size(); ++server) {
      if ((who >> server & 1) != 0) {
        answer(requests_.at(server), step.bytes());
      }
    }
  }

 private:
  struct Request {
    Flow flow;
    Frame token;
    bool is_answered = false;
  };

  void answer(Request& request, Frame reply) {
    constexpr std::size_t token_at = 24;
    if (reply.size() >= ntp_header_bytes) {
      copy_bytes(&reply[token_at], request.token);
    }
    request.is_answered = true;
    turn({udp_frame(request.flow, reply)});
  }

  void turn(const std::vector<Frame>& frames) {
    clock_.now = host_.now;
    client_.begin_turn(clock_);
    host_.turn(frames);
    for (const Host::Sent& sent : std::exchange(host_.sent, {})) {
      if (carries(sent.bytes, Protocol::udp)) {
        const IpPacket packet = ip_of(sent.bytes);
        const auto datagram = parse_udp(packet, false).value();
        requests_.at(datagram.to_port - 1) = {{packet.header.to, datagram.to_port, datagram.from_port},
                                              joined({datagram.payload.last(8)})};
      }
    }
  }

  void move_clock(Duration step) {
    clock_.wall_at_zero += step;
    TERNMQ_ASSERT(step == 0s || std::ranges::count(requests_, true, &Request::is_answered) >= 2);
    TERNMQ_ASSERT(std::chrono::abs(step) <= settings_.step_max_s * 1s);
    TERNMQ_ASSERT(clock_.wall_at_zero + clock_.now.time_since_epoch() >= clock_.floor.time_since_epoch());
  }

  config::Timekeeping settings_{.sntp = {"192.0.2.1:1", "192.0.2.2:2", "192.0.2.3:3"}};
  ClockState clock_{.now = {}, .wall_at_zero = 1'800'000'000s, .floor = WallTime{1'800'000'900s}};
  Host host_;
  TimeClient client_;
  std::array<Request, 3> requests_;
};

// The run does not reach those of NTS, which lie behind TLS or a seal.
void run_parsers(Bytes bytes) {
  if (const auto reply = parse_ntp_reply(bytes)) {
    TERNMQ_ASSERT(reply->kiss.size() <= 4 && reply->sent >= Duration::zero() && reply->received >= Duration::zero());
  }
  if (const auto fields = parse_nts_fields(bytes)) {
    TERNMQ_ASSERT(fields->authenticated_bytes + fields->nonce.size() + fields->sealed.size() <= bytes.size());
  }
  if (const auto response = parse_key_response(bytes)) {
    TERNMQ_ASSERT(response->cookies.size() <= nts_cookies_max);
    for (const std::string& cookie : response->cookies) {
      TERNMQ_ASSERT(cookie.size() <= nts_cookie_bytes_max);
    }
  }
}

void run_time(std::string_view input) {
  run_parsers(to_bytes(input));
  TimeRun run;
  for (const Step& step : steps_of(input)) {
    run.make(step);
  }
}

Inputs time_seeds() {
  const auto reply = [](int wait, int who, char time) {
    return head(wait, who) + "\x24\2" + std::string(ntp_header_bytes - 2, time);
  };
  std::string fields;
  append_field(fields, NtsField::identifier, std::string(32, 'i'));
  append_field(fields, NtsField::cookie, "cookie");
  append_authenticator(fields, Frame(16), Frame(20));
  const std::string denial = head(255, 1) + "\x24\0\0\0\0\0\0\0\0\0\0\0DENY"s + std::string(32, '\0');
  return {script({reply(1, 7, '\1'), reply(255, 7, '\xE2'), reply(255, 1, '\1'), denial, reply(255, 15, '\1')}), fields,
          "\0\5\0\1c\0\6\0\1h\0\7\0\2\0\x7B"s + write_key_request()};
}

}  // namespace

}  // namespace ternmq::net::test

std::vector<ternmq::fuzz::Target> ternmq::fuzz::time_targets() {
  return {{"sntp", net::test::run_time, net::test::time_seeds}};
}
