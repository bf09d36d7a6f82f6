// Opens each network card, and sees whether it has a link and gets an address.
#include <bit>

#include "net/host/stack.hpp"
#include "unikernel/diagnosis/checks.hpp"
#include "unikernel/drivers/nic_device.hpp"
#include "unikernel/network/flow_digest.hpp"

namespace ternmq::unikernel::diagnosis {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t cards_max = 4;
constexpr Duration link_timeout = 5s;
constexpr Duration address_timeout = 10s;

// A network stack that only acquires addresses, and accepts no connections.
class AddressSeeker final : net::StackHandler, net::Nic, LogSink {
 public:
  explicit AddressSeeker(NicDevice& card)
      : card_(card),
        digest_(std::bit_cast<FlowDigest::Key>(std::array{kernel::start().random, processor::ticks()})),
        stack_({.card_mtu = card.mtu(), .buffer_bytes_max = mib, .ipv6 = net::Ipv6Settings{}}, *this, *this, *this) {}

  net::Addresses seek() {
    std::ignore = await_at_boot(address_timeout, [this] {
      stack_.begin_turn(kernel::run_time());
      ReceiveQueue& queue = *card_.receive_queue(0);
      while (const auto frame = queue.next()) {
        stack_.receive(*frame);
      }
      queue.refill();
      stack_.advance();
      std::ignore = stack_.flush();
      card_.transmit_queue(0).send_added();
      return stack_.addresses().own(net::Scope::ipv4) != net::Ip{};
    });
    return stack_.addresses();
  }

  [[nodiscard]] std::uint64_t frames_heard() const { return stack_.counters().frames_received; }

 private:
  [[nodiscard]] Capabilities capabilities() const override { return card_.facts; }
  bool transmit(const net::OutgoingFrame& frame) override { return card_.transmit_queue(0).add(frame); }
  [[nodiscard]] bool wants(LogLevel /*level*/) const override { return false; }
  void write(LogLevel /*level*/, std::string_view /*line*/) override {}

  std::uint64_t keyed_digest(Bytes bytes) override { return digest_(bytes); }
  net::Admission admit(const net::Flow& /*flow*/) override { return net::Admission::ignore; }
  bool may_begin(const net::Flow& /*flow*/) override { return false; }
  std::optional<net::Tag> on_accepted(const net::Flow& /*flow*/, net::Handle /*handle*/) override { return {}; }
  std::optional<net::Tag> on_dialed(net::DialTag /*dial*/, const net::Flow& /*flow*/, net::Handle /*handle*/) override {
    return {};
  }
  void on_dial_failed(net::DialTag /*dial*/, std::string_view /*why*/) override {}
  void on_received(net::Tag /*tag*/, Bytes /*bytes*/) override {}
  void on_receiving_ended(net::Tag /*tag*/) override {}
  void on_sent(net::Tag /*tag*/, bool /*succeeded*/) override {}
  void on_detached(net::Tag /*tag*/, std::unique_ptr<net::MovingConnection> /*connection*/) override {}
  void on_adopted_flow_gone(const net::Flow& /*flow*/) override {}

  NicDevice& card_;
  FlowDigest digest_;
  net::Stack stack_;
};

void check_addresses(NicDevice& card, Json& json, Report& findings) {
  const auto seeker = std::make_unique<AddressSeeker>(card);
  const net::Addresses addresses = seeker->seek();
  json["frames_heard"] = seeker->frames_heard();
  if (addresses.own(net::Scope::ipv4) != net::Ip{}) {
    say("", "link up; DHCP gives " + describe(addresses.v4));
    json["dhcp"] = describe(addresses.v4);
  } else {
    say("", fmt::format("link up; no answer from DHCP in {} s, and {} frames received", address_timeout / 1s,
                        seeker->frames_heard()));
    findings.cautions.emplace_back(
        "DHCP gives no address; put the provider's address and gateway under [network], or give them when packing");
  }
  if (const net::Ip own = addresses.own(net::Scope::ipv6); own != net::Ip{}) {
    say("", "a router gives " + describe(own));
    json["ipv6"] = describe(own);
  }
}

Json check_card(const FoundNic& found, Report& findings) {
  Json json;
  json["place"] = found.place;
  OpenedNic opened = found.open(1, 512 * kib);
  if (!opened) {
    const std::string fault = fmt::format("the network card at {} {}", found.place, opened.error());
    say("Network", fault);
    findings.obstacles.push_back(fault);
    json["fault"] = opened.error();
    return json;
  }
  NicDevice& card = *opened->release();  // Never freed, since the device keeps writing to its buffers.
  say("Network", card.describe());
  const bool has_link = await_at_boot(link_timeout, [&] { return card.has_link(); });
  json["description"] = card.describe();
  json["link"] = has_link;
  if (has_link) {
    check_addresses(card, json, findings);
  } else {
    say("", "no link");
    findings.obstacles.emplace_back("the network card has no link; connect it to a network");
  }
  if (!card.can_interrupt) {
    findings.cautions.emplace_back("the card is polled, which adds up to 1 ms; a VirtIO card avoids that");
  }
  return json;
}

}  // namespace

void check_cards(const Hardware& hardware, Report& report) {
  const std::vector<FoundNic> cards = find_nics(hardware);
  Json items = Json::array();
  Report of_unused_cards;
  for (const FoundNic& card : std::span(cards).first(std::min(cards.size(), cards_max))) {
    items.push_back(check_card(card, items.empty() ? report : of_unused_cards));
  }
  report.json["cards"] = std::move(items);
  if (cards.empty()) {
    say("Network", "no card that ternmq can drive");
    report.obstacles.push_back(describe_missing_nic(hardware));
  } else if (cards.size() > 1) {
    report.cautions.push_back(fmt::format("only the first network card is used, the one at {}", cards.front().place));
  }
}

}  // namespace ternmq::unikernel::diagnosis
