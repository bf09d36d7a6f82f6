// Subscribes to its share of the filters, checks each message, and records it in its publisher's `DeliveryTracker`.
#pragma once
#include <deque>

#include "loadgen/publisher.hpp"

namespace ternmq::load {

class Subscriber : Pinned {
 public:
  Subscriber(FlowContext& context, Loop& loop, std::deque<Publisher>& publishers, std::uint32_t index)
      : client(loop.make_client(fmt::format("s{}", index))),
        context_(context),
        loop_(loop),
        publishers_(publishers),
        index_(index),
        next_subscription_(index) {
    client->on_connected = [this] {
      ++context_.ready;
      subscribe();
    };
    client->on_packet = [this](const mqtt::Frame& frame) { on_packet(frame); };
    client->after_read = [this] { enter_arrivals(); };
  }

  const std::shared_ptr<Client> client;

 private:
  static constexpr std::size_t filters_per_packet = 500;

  struct Arrival {
    std::uint32_t receiver_index;
    std::uint64_t number;
  };

  [[nodiscard]] mqtt::Qos qos() const { return static_cast<mqtt::Qos>(context_.plan.qos); }

  void subscribe() {
    const Layout& layout = context_.layout;
    asked_ = {};
    for (; next_subscription_ < layout.subscriptions() && asked_.size() < filters_per_packet;
         next_subscription_ += layout.subscribers()) {
      asked_.push_back(layout.filter(next_subscription_));
    }
    if (!asked_.empty()) {
      write_subscribe(client->output(), context_.version, asked_, qos());
    }
  }

  void on_packet(const mqtt::Frame& frame) {
    if (frame.type() == mqtt::PacketType::suback) {
      read_suback(frame, context_.version, asked_, qos());
      context_.ready += asked_.size();
      subscribe();
    } else if (const auto message = read_delivery(frame, context_.version, client->output())) {
      on_message(*message);
    }
  }

  void on_message(const mqtt::Publish& message) {
    const std::optional<Stamp> stamp = context_.payloads.read(message.topic, message.payload);
    const auto receiver_index = stamp && stamp->publisher < publishers_.size() && message.qos == qos() &&
                                        has_properties(message.properties, context_.properties)
                                    ? context_.layout.receiver_index(index_, stamp->publisher, stamp->number)
                                    : std::nullopt;
    if (!receiver_index) {
      ++context_.corrupted;
      return;
    }
    if (stamp->publisher != source_) {
      enter_arrivals();
      source_ = stamp->publisher;
    }
    arrivals_.push_back({*receiver_index, stamp->number});
    loop_.latencies.add(client->read_at - stamp->due);
  }

  // One lock and one wake-up serve a run of messages from one publisher.
  void enter_arrivals() {
    if (arrivals_.empty()) {
      return;
    }
    Publisher& publisher = publishers_[source_];
    std::unique_lock lock(publisher.mutex);
    const std::uint64_t passed = publisher.tracker.passed();
    for (const auto [receiver_index, number] : arrivals_) {
      if (number < publisher.published()) {
        publisher.tracker.see(receiver_index, number);
      } else {
        ++context_.corrupted;
      }
    }
    arrivals_.clear();
    if (publisher.tracker.passed() != passed) {
      lock.unlock();
      publisher.wake();
    }
  }

  FlowContext& context_;
  Loop& loop_;
  std::deque<Publisher>& publishers_;
  std::uint32_t index_;
  std::uint64_t next_subscription_;
  std::vector<std::string> asked_;
  std::uint32_t source_ = 0;
  std::vector<Arrival> arrivals_;
};

}  // namespace ternmq::load
