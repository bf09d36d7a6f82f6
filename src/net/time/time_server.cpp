#include "net/time/time_server.hpp"

#include <openssl/rand.h>

#include "base/assert.hpp"
#include "base/text.hpp"
#include "config/validate/bridge_rules.hpp"
#include "net/wire/wire.hpp"

namespace ternmq::net {
namespace {

using namespace std::chrono_literals;

constexpr int time_tries_max = 3;
constexpr Duration time_reply_timeout = 2s;
constexpr Duration key_exchange_timeout = 10s;
// A sample can be wrong by half of its round trip.
constexpr Duration round_trip_max = 1s;
constexpr std::size_t time_request_bytes_max = mtu_min - ip_header_bytes - udp_header_bytes;

void draw(void* out, std::size_t bytes) {
  TERNMQ_ASSERT(RAND_bytes(static_cast<std::uint8_t*>(out), static_cast<int>(bytes)) == 1);
}

}  // namespace

void TimeServer::begin(bool is_time_known) {
  is_time_known_ = is_time_known;
  outcome_.reset();
  tries_ = 0;
  if (has_denied_access_) {
    fail("it has denied this machine access (kiss-o'-death)");
  } else if (nts_ != nullptr && granted_.cookies.empty()) {
    stack_.dial(dial_tag(index_), config::host_in(address_), config::port_in(address_));
  } else {
    resolve();
  }
}

void TimeServer::advance() {
  if (clock_.now < due_) {
    return;
  }
  if (exchange_ != nullptr) {
    fail("the key exchange took too long");
  } else if (tries_ == time_tries_max || (nts_ != nullptr && granted_.cookies.empty())) {
    fail("it did not answer");
  } else {
    ask();
  }
}

void TimeServer::fail(std::string why) {
  hang_up();
  flow_.reset();
  outcome_.emplace(std::unexpect, std::move(why));
}

void TimeServer::hang_up() {
  if (std::exchange(exchange_, nullptr) != nullptr) {
    stack_.close(handle_);
  }
  due_ = never;
}

void TimeServer::on_dialed(Handle handle) {
  const WallTime wall{std::chrono::floor<std::chrono::seconds>(clock_.wall_at_zero + clock_.now.time_since_epoch())};
  exchange_ = std::make_unique<tls::NtsExchange>(*nts_, config::host_in(address_),
                                                 is_time_known_ ? std::max(wall, clock_.floor) : clock_.floor,
                                                 is_time_known_, write_key_request());
  handle_ = handle;
  is_sending_ = false;
  due_ = clock_.now + key_exchange_timeout;
  if (exchange_->advance({})) {  // A failure shows at the deadline.
    send_output();
  }
}

void TimeServer::on_received(Bytes bytes) {
  if (const auto advanced = exchange_->advance(bytes); !advanced) {
    fail(advanced.error());
    return;
  }
  auto response = parse_key_response(to_bytes(exchange_->response()));
  if (!response) {
    fail(fmt::format("the key server {}", response.error()));
  } else if (!response->is_whole) {
    send_output();
  } else if (!exchange_->export_keys(to_server_, to_client_)) {
    fail("there is no memory for its keys");
  } else {
    granted_ = std::move(*response);
    hang_up();
    resolve();
  }
}

void TimeServer::on_sent() {
  is_sending_ = false;
  send_output();
}

void TimeServer::send_output() {
  if (const std::string output = is_sending_ ? "" : exchange_->take_output(); !output.empty()) {
    Buffer bytes;
    bytes.append(to_bytes(output));
    is_sending_ = true;
    stack_.send(handle_, std::move(bytes));
  }
}

void TimeServer::resolve() {
  stack_.resolve(dial_tag(index_), granted_.host.empty() ? config::host_in(address_) : granted_.host,
                 nts_ != nullptr ? granted_.port : config::port_in(address_));
}

void TimeServer::on_resolved(const Flow& flow) {
  flow_ = flow;
  ask();
}

void TimeServer::ask() {
  draw(&token_, sizeof(token_));
  std::string request = write_ntp_request(token_);
  if (!flow_ || (nts_ != nullptr && !protect(request))) {
    fail("there is no memory for a request");
    return;
  }
  ++tries_;
  asked_at_ = clock_.now;
  due_ = clock_.now + time_reply_timeout;
  stack_.send_datagram(*flow_, to_bytes(request));
}

// A cookie is used once. The reply brings one new cookie, and one more for each placeholder.
bool TimeServer::protect(std::string& request) {
  constexpr std::size_t authenticator_bytes = 40;
  const std::string cookie = std::move(granted_.cookies.back());
  granted_.cookies.pop_back();
  draw(identifier_.data(), identifier_.size());
  append_field(request, NtsField::identifier, to_text(identifier_));
  const std::size_t before_cookie = request.size();
  append_field(request, NtsField::cookie, cookie);
  const std::size_t cookie_bytes = request.size() - before_cookie;
  for (std::size_t count = granted_.cookies.size() + 1;
       count < nts_cookies_max && request.size() + cookie_bytes + authenticator_bytes <= time_request_bytes_max;
       ++count) {
    append_field(request, NtsField::placeholder, std::string(cookie.size(), '\0'));
  }
  std::array<std::uint8_t, 16> nonce{};
  draw(nonce.data(), nonce.size());
  const auto tag = tls::siv_authenticate(to_server_, to_bytes(request), nonce);
  if (tag) {
    append_authenticator(request, nonce, *tag);
  }
  return tag.has_value();
}

bool TimeServer::take_cookies(Bytes packet, const NtsFields& fields) {
  const auto plaintext = tls::siv_open(to_client_, packet.first(ntp_header_bytes + fields.authenticated_bytes),
                                       fields.nonce, fields.sealed);
  const auto inner = plaintext ? parse_nts_fields(to_bytes(*plaintext)) : std::nullopt;
  for (std::size_t i = 0; inner && i < inner->cookies.size() && granted_.cookies.size() < nts_cookies_max; ++i) {
    granted_.cookies.emplace_back(inner->cookies[i]);
  }
  return inner.has_value();
}

bool TimeServer::on_datagram(const Flow& flow, Bytes packet) {
  const auto reply = flow == flow_ ? parse_ntp_reply(packet) : std::nullopt;
  if (!reply || reply->token != token_) {
    return false;
  }
  if (nts_ != nullptr) {
    const auto fields = parse_nts_fields(packet.subspan(ntp_header_bytes));
    if (!fields || fields->identifier != to_text(identifier_)) {
      return false;
    }
    if (reply->kiss == "NTSN") {
      granted_.cookies.clear();
      fail("it no longer knows our keys");
      return true;
    }
    if (!take_cookies(packet, *fields)) {
      return false;
    }
  }
  const Duration round_trip = clock_.now - asked_at_;
  if (!reply->is_synchronised) {
    has_denied_access_ = reply->kiss == "DENY" || reply->kiss == "RSTR";
    fail(reply->kiss.empty() ? "it is not synchronised" : fmt::format("it sent the kiss code {}", quote(reply->kiss)));
  } else if (round_trip <= round_trip_max && std::chrono::abs(reply->sent - reply->received) <= round_trip_max) {
    const Duration theirs = reply->received + (reply->sent - reply->received) / 2;
    outcome_ = TimeSample{theirs - (asked_at_ + round_trip / 2).time_since_epoch(), flow.remote, nts_ != nullptr};
    flow_.reset();
    due_ = never;
  }
  return true;
}

}  // namespace ternmq::net
