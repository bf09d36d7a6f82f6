// Publishers that write all that their window allows in one go, and subscribers that check every message.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <stdexcept>

#include "loadgen/sequence_check.hpp"
#include "loadgen/workloads.hpp"
#include "mqtt/encode.hpp"
#include "mqtt/reader.hpp"
#include "mqtt/writer.hpp"

namespace ternmq::load {
namespace {

using mqtt::PacketType;
using Seconds = std::chrono::duration<double>;

// With no delivery for this long after the last publish, the rest counts as lost.
constexpr Seconds drain_patience{3};

// A payload is its number, then a fixed pattern.
class Flow : Pinned {
 public:
  Flow(Loop& loop, mqtt::Version version, const FlowPlan& plan, std::uint32_t index)
      : plan_(plan),
        version_(version),
        topic_(fmt::format("{}/{}/{}", plan.topic_prefix, getpid(), index)),
        publisher_(loop.connect(fmt::format("p{}", index))) {
    for (std::size_t i = sizeof(published_); i < plan.payload_bytes; ++i) {
      pattern_.push_back(static_cast<std::uint8_t>(i * 31 + index));
    }
    publisher_->on_connected = [this] { ++ready_; };
    publisher_->on_packet = [this](const mqtt::Frame& frame) { on_publisher_packet(frame); };
    publisher_->after_read = [this] { publish(); };
    for (std::uint32_t i = 0; i < plan.subscribers_each; ++i) {
      Subscriber& subscriber = subscribers_.emplace_back(loop.connect(fmt::format("s{}x{}", index, i)));
      subscriber.client->on_connected = [this, &subscriber] { subscribe(*subscriber.client); };
      subscriber.client->on_packet = [this, &subscriber](const mqtt::Frame& frame) {
        on_subscriber_packet(subscriber, frame);
      };
      subscriber.client->after_read = [this, &subscriber] {
        subscriber.client->flush();
        publish();
      };
    }
  }

  [[nodiscard]] bool is_ready() const { return ready_ == subscribers_.size() + 1; }

  void set_publishing(bool is_publishing) {
    is_publishing_ = is_publishing;
    publish();
  }

  void add_to(FlowResult& result) const {
    result.published += published_;
    result.corrupted += corrupted_;
    result.unacknowledged += plan_.qos == 0 ? 0 : published_ - acknowledged_;
    for (const Subscriber& subscriber : subscribers_) {
      result.delivered += subscriber.check.delivered();
      result.lost += published_ - subscriber.check.delivered();
      result.duplicated += subscriber.check.duplicated();
      result.reordered += subscriber.check.reordered();
    }
  }

 private:
  struct Subscriber {
    std::shared_ptr<Client> client;
    SequenceCheck check;
  };

  void subscribe(Client& client) const {
    const bool v5 = version_ == mqtt::Version::v5;
    auto writer = mqtt::Writer::packet(client.output(), PacketType::subscribe, 2, (v5 ? 6 : 5) + topic_.size());
    writer.u16(1);
    (v5 ? writer.varint(0) : writer).text(topic_).u8(plan_.qos);
    client.flush();
  }

  void publish() {
    std::uint64_t end = plan_.qos == 0 ? UINT64_MAX : acknowledged_ + std::min(plan_.window, publisher_->in_flight_max);
    for (const Subscriber& subscriber : subscribers_) {
      end = std::min(end, subscriber.check.next() + plan_.window);
    }
    Buffer& output = publisher_->output();
    for (; is_publishing_ && published_ < end; ++published_) {
      const mqtt::OutgoingPublish head{.topic = topic_,
                                       .payload_size = plan_.payload_bytes,
                                       .id = mqtt::PacketId{static_cast<std::uint16_t>(published_ % UINT16_MAX + 1)},
                                       .qos = static_cast<mqtt::Qos>(plan_.qos)};
      if (!mqtt::encode_publish_head(output, {version_}, head)) {
        throw std::runtime_error("the payload is too large for MQTT");
      }
      std::memcpy(output.extend(sizeof(published_)), &published_, sizeof(published_));
      output.append(pattern_);
    }
    publisher_->flush();
  }

  void reply(Client& client, PacketType type, mqtt::PacketId id) const {
    mqtt::encode_acknowledgement(client.output(), version_, {.type = type, .id = id});
  }

  void on_publisher_packet(const mqtt::Frame& frame) {
    const auto ack = mqtt::parse_acknowledgement(frame, version_);
    if (!ack || mqtt::is_failure(ack->reason)) {
      throw std::runtime_error(fmt::format("the broker answered a publish to {} with {:#04x}", topic_,
                                           ack ? static_cast<unsigned>(ack->reason) : frame.whole.front()));
    }
    if (ack->type == PacketType::pubrec) {
      reply(*publisher_, PacketType::pubrel, ack->id);
    } else {
      ++acknowledged_;
    }
  }

  void on_subscriber_packet(Subscriber& subscriber, const mqtt::Frame& frame) {
    if (frame.type() == PacketType::publish) {
      on_message(subscriber, frame);
    } else if (frame.type() == PacketType::pubrel) {
      reply(*subscriber.client, PacketType::pubcomp, mqtt::Reader(frame.body()).packet_id());
    } else if (frame.type() == PacketType::suback) {
      if (frame.whole.back() != plan_.qos) {
        throw std::runtime_error(
            fmt::format("the broker answered a subscription to {} with {:#04x}", topic_, frame.whole.back()));
      }
      ++ready_;
    }
  }

  void on_message(Subscriber& subscriber, const mqtt::Frame& frame) {
    const auto message = mqtt::parse_publish(frame, version_);
    if (message && message->qos != mqtt::Qos::at_most_once) {
      reply(*subscriber.client, message->qos == mqtt::Qos::at_least_once ? PacketType::puback : PacketType::pubrec,
            message->id);
    }
    std::uint64_t number = published_;
    if (message && message->topic == topic_ && message->payload.size() == plan_.payload_bytes &&
        to_text(message->payload.subspan(sizeof(number))) == to_text(pattern_)) {
      std::memcpy(&number, message->payload.data(), sizeof(number));
    }
    if (number < published_) {
      subscriber.check.see(number);
    } else {
      ++corrupted_;
    }
  }

  const FlowPlan& plan_;
  mqtt::Version version_;
  std::string topic_;
  std::vector<std::uint8_t> pattern_;
  std::shared_ptr<Client> publisher_;
  std::deque<Subscriber> subscribers_;
  std::size_t ready_ = 0;
  bool is_publishing_ = false;
  std::uint64_t published_ = 0;
  std::uint64_t acknowledged_ = 0;
  std::uint64_t corrupted_ = 0;
};

FlowResult tally(const std::deque<Flow>& flows) {
  FlowResult result;
  for (const Flow& flow : flows) {
    flow.add_to(result);
  }
  return result;
}

}  // namespace

FlowResult run_flows(Loop& loop, mqtt::Version version, const FlowPlan& plan, pid_t broker) {
  std::deque<Flow> flows;
  for (std::uint32_t index = 0; index < plan.publishers; ++index) {
    const Flow& flow = flows.emplace_back(loop, version, plan, index);
    if (!loop.run_until([&] { return flow.is_ready(); }, setup_limit)) {
      throw std::runtime_error("the broker did not answer CONNECT or SUBSCRIBE");
    }
  }
  const Usage before = read_usage(broker);
  std::ranges::for_each(flows, [](Flow& flow) { flow.set_publishing(true); });
  loop.run_until([] { return false; }, Seconds{plan.seconds});
  std::ranges::for_each(flows, [](Flow& flow) { flow.set_publishing(false); });

  const auto outstanding = [&] {
    const FlowResult so_far = tally(flows);
    return so_far.lost + so_far.unacknowledged;
  };
  for (std::uint64_t left = outstanding();
       left != 0 && loop.run_until([&] { return outstanding() < left; }, drain_patience);) {
    left = outstanding();
  }
  FlowResult result = tally(flows);
  result.usage = read_usage(broker) - before;
  return result;
}

}  // namespace ternmq::load
