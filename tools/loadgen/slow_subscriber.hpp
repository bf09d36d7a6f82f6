// A subscriber to all of a run's topics that stops reading, or reads slowly. Its messages are not checked or counted.
#pragma once
#include "loadgen/publisher.hpp"

namespace ternmq::load {

class SlowSubscriber : Pinned {
 public:
  SlowSubscriber(FlowContext& context, Loop& loop, std::uint32_t index)
      : client(loop.make_client(fmt::format("l{}", index))),
        context_(context),
        filters_{context.layout.filter_of_all()} {
    client->on_connected = [this] {
      ++context_.ready;
      write_subscribe(client->output(), context_.version, filters_, qos());
    };
    client->on_packet = [this](const mqtt::Frame& frame) { on_packet(frame); };
  }

  void stop_reading_at(Clock::time_point time) { stops_at_ = time; }
  void read_each_in(Seconds time) { time_per_message_ = std::chrono::ceil<Clock::duration>(time); }

  const std::shared_ptr<Client> client;

 private:
  [[nodiscard]] mqtt::Qos qos() const { return static_cast<mqtt::Qos>(context_.plan.qos); }

  void on_packet(const mqtt::Frame& frame) {
    if (frame.type() == mqtt::PacketType::suback) {
      read_suback(frame, context_.version, filters_, qos());
      client->may_be_closed = true;
      ++context_.ready;
    } else if (read_delivery(frame, context_.version, client->output())) {
      client->reads_again_at = client->read_at >= stops_at_
                                   ? Clock::time_point::max()
                                   : std::max(client->reads_again_at, client->read_at) + time_per_message_;
    }
  }

  FlowContext& context_;
  std::vector<std::string> filters_;
  Clock::time_point stops_at_ = Clock::time_point::max();
  Clock::duration time_per_message_{};
};

}  // namespace ternmq::load
