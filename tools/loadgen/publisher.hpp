// Sends numbered messages as its window and its schedule allow, and tracks their delivery.
#pragma once
#include <atomic>
#include <mutex>

#include "loadgen/workloads.hpp"

namespace ternmq::load {

// What the publishers and subscribers of a run share.
struct FlowContext {
  const Plan& plan;
  mqtt::Version version;
  Layout layout;
  Payloads payloads;
  std::vector<std::uint8_t> properties;
  std::atomic<std::uint64_t> ready = 0;  // Connections and granted subscriptions.
  std::atomic<std::uint64_t> corrupted = 0;
};

// When one publisher's messages are due.
struct SendTimes {
  Clock::time_point first;
  Seconds period{0};  // With 0, each is due as it is sent.

  [[nodiscard]] Clock::time_point due(std::uint64_t count) const {
    return first + std::chrono::duration_cast<Clock::duration>(period * static_cast<double>(count));
  }
};

class Publisher : Pinned {
 public:
  Publisher(FlowContext& context, Loop& loop, std::uint32_t index)
      : tracker(context.layout.make_tracker()),
        client(loop.make_client(fmt::format("p{}", index))),
        context_(context),
        loop_(loop),
        index_(index) {
    client->on_connected = [this] { ++context_.ready; };
    client->on_packet = [this](const mqtt::Frame& frame) { on_publish_ack(frame); };
    client->after_read = [this] { wake(); };
  }

  // Call `begin`, `allow` and `stop` only on its loop's thread.
  void begin(const SendTimes& send_times) {
    send_times_ = send_times;
    first_ = published();
  }
  // Lets it send up to `count` messages since `begin`.
  void allow(std::uint64_t count) {
    allowed_ = first_ + count;
    publish();
  }
  // Returns how many allowed messages it has not sent.
  std::uint64_t stop() { return std::exchange(allowed_, published()) - published(); }

  // From any thread. It publishes once the reads that are ready have been handled, so that it writes all in one go.
  void wake() {
    if (!is_woken_.exchange(true)) {
      loop_.post([this] {
        is_woken_ = false;
        publish();
      });
    }
  }

  [[nodiscard]] std::uint64_t published() const { return published_.load(std::memory_order_acquire); }

  void add_to(Tally& tally) {
    const std::scoped_lock lock(mutex);
    const std::uint64_t acknowledged = acknowledged_;
    const std::uint64_t count = published();
    tracker.add_to(tally, count);
    tally.unacknowledged += context_.plan.qos == 0 ? 0 : count - acknowledged;
  }

  std::mutex mutex;  // Guards `tracker`, which subscribers on any thread write.
  DeliveryTracker tracker;
  const std::shared_ptr<Client> client;

 private:
  std::uint64_t window_end() {
    const std::scoped_lock lock(mutex);
    const std::uint32_t window = context_.plan.window;
    const std::uint64_t end = tracker.passed() + window;
    const std::uint32_t in_flight_max = std::min<std::uint32_t>(window, client->connack_limits.in_flight_max);
    return context_.plan.qos == 0 ? end : std::min(end, acknowledged_ + in_flight_max);
  }

  void publish() {
    const Plan& plan = context_.plan;
    const std::uint64_t end = std::min(allowed_, window_end());
    Buffer& output = client->output();
    for (std::uint64_t number = published(); number < end;) {
      const Clock::time_point now = Clock::now();
      for (const std::uint64_t last = plan.one_per_write ? number + 1 : end; number < last; ++number) {
        context_.layout.next_topic(index_, number, topic_);
        write_publish_head(output, context_.version,
                           {.topic = topic_,
                            .properties = context_.properties,
                            .payload_size = plan.payload_bytes,
                            .qos = static_cast<mqtt::Qos>(plan.qos)},
                           number);
        context_.payloads.append(
            output, topic_, {index_, number, send_times_.period > Seconds{0} ? send_times_.due(number - first_) : now});
      }
      published_.store(number, std::memory_order_release);
      client->flush();
    }
  }

  void on_publish_ack(const mqtt::Frame& frame) {
    if (read_publish_ack(frame, context_.version, client->output()) && ++acknowledged_ > published()) {
      throw std::runtime_error("the broker acknowledged more messages than were published");
    }
  }

  FlowContext& context_;
  Loop& loop_;
  std::uint32_t index_;
  std::string topic_;
  SendTimes send_times_;
  std::uint64_t first_ = 0;
  std::uint64_t allowed_ = 0;
  std::atomic<std::uint64_t> published_ = 0;
  std::atomic<std::uint64_t> acknowledged_ = 0;
  std::atomic<bool> is_woken_ = false;
};

}  // namespace ternmq::load
