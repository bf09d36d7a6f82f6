// The workload of retained messages.
#include "loadgen/workloads.hpp"

namespace ternmq::load {
namespace {

struct RetainedContext {
  const Plan& plan;
  mqtt::Version version;
  std::string root;
  Payloads payloads;

  std::atomic<std::uint64_t> connected = 0;
  std::atomic<std::uint64_t> expected = 0;
  std::atomic<std::uint64_t> delivered = 0;
  std::atomic<std::uint64_t> duplicated = 0;
  std::atomic<std::uint64_t> corrupted = 0;
};

// Writes every topic at QoS 1, so that it knows when the broker has them.
class RetainedPublisher : Pinned {
 public:
  RetainedPublisher(RetainedContext& context, Loop& loop) : client(loop.make_client("p")), context_(context) {
    client->on_connected = [this] { ++context_.connected; };
    client->on_packet = [this](const mqtt::Frame& frame) {
      acknowledged += read_publish_ack(frame, context_.version, client->output()) ? 1 : 0;
    };
    client->after_read = [this] { publish(); };
  }

  // The first pass stores, and the second removes.
  void begin_pass() {
    end_ += context_.plan.shape.topics;
    publish();
    client->flush();
  }

  const std::shared_ptr<Client> client;
  std::atomic<std::uint64_t> acknowledged = 0;

 private:
  void publish() {
    constexpr std::uint16_t window = 20;  // What Mosquitto allows a client of 3.1.1 by default.
    const std::uint32_t topics = context_.plan.shape.topics;
    for (; sent_ < std::min(end_, acknowledged + std::min(window, client->connack_limits.in_flight_max)); ++sent_) {
      const std::string topic = fmt::format("{}/{}/{}", context_.root, sent_ % topics / 100, sent_ % topics % 100);
      const std::size_t size = sent_ < topics ? context_.payloads.size() : 0;
      write_publish_head(client->output(), context_.version,
                         {.topic = topic, .payload_size = size, .qos = mqtt::Qos::at_least_once, .retain = true},
                         sent_);
      if (size != 0) {
        context_.payloads.append(client->output(), topic, {.number = sent_});
      }
    }
  }

  RetainedContext& context_;
  std::uint64_t sent_ = 0;
  std::uint64_t end_ = 0;
};

// Each SUBSCRIBE brings all the retained messages again, in any order.
class Fetcher : Pinned {
 public:
  Fetcher(RetainedContext& context, Loop& loop, std::size_t index)
      : client(loop.make_client(fmt::format("s{}", index))),
        context_(context),
        loop_(loop),
        filter_(context.root + "/#") {
    client->on_connected = [this] { ++context_.connected; };
    client->on_packet = [this](const mqtt::Frame& frame) { on_packet(frame); };
    client->after_read = [this] {
      context_.delivered += std::exchange(uncounted_, 0);
      fetch();
    };
  }

  void set_fetching(bool is_fetching) {
    is_fetching_ = is_fetching;
    fetch();
    client->flush();
  }

  const std::shared_ptr<Client> client;

 private:
  [[nodiscard]] mqtt::Qos qos() const { return static_cast<mqtt::Qos>(context_.plan.qos); }

  void fetch() {
    if (is_fetching_ && missing_ == 0 && !awaits_suback_) {
      missing_ = context_.plan.shape.topics;
      context_.expected += missing_;
      seen_.assign(missing_, false);
      awaits_suback_ = true;
      asked_at_ = Clock::now();
      write_subscribe(client->output(), context_.version, {&filter_, 1}, qos());
    }
  }

  void on_packet(const mqtt::Frame& frame) {
    if (frame.type() == mqtt::PacketType::suback) {
      read_suback(frame, context_.version, {&filter_, 1}, qos());
      awaits_suback_ = false;
    } else if (const auto message = read_delivery(frame, context_.version, client->output())) {
      const std::optional<Stamp> stamp = context_.payloads.read(message->topic, message->payload);
      if (!stamp || stamp->number >= seen_.size() || !message->retain) {
        ++context_.corrupted;
      } else if (seen_[stamp->number]) {
        ++context_.duplicated;
      } else {
        seen_[stamp->number] = true;
        --missing_;
        ++uncounted_;
        loop_.latencies.add(client->read_at - asked_at_);
      }
    }
  }

  RetainedContext& context_;
  Loop& loop_;
  std::string filter_;
  std::vector<bool> seen_;
  std::uint32_t missing_ = 0;
  std::uint64_t uncounted_ = 0;
  Clock::time_point asked_at_;
  bool awaits_suback_ = false;
  bool is_fetching_ = false;
};

Result run_phase(WorkerPool& workers, RetainedContext& context, std::deque<Fetcher>& fetchers, std::string_view name,
                 Seconds time) {
  context.expected = context.delivered = 0;
  const Progress progress{"delivered", [&] { return context.delivered.load(); }};
  const UsageMeter meter(workers);
  workers.for_clients(fetchers.size(), [&](std::size_t i) { fetchers[i].set_fetching(true); });
  workers.run_for(time, name, progress);
  workers.for_clients(fetchers.size(), [&](std::size_t i) { fetchers[i].set_fetching(false); });
  workers.await([&] { return context.delivered == context.expected; }, drain_timeout, "draining", progress);
  const std::uint64_t delivered = context.delivered;
  return {.usage = meter.read(),
          .latencies = workers.take_latencies(),
          .messages = Tally{.published = context.plan.shape.topics,
                            .delivered = delivered,
                            .lost = context.expected - delivered,
                            .duplicated = context.duplicated,
                            .corrupted = context.corrupted}};
}

}  // namespace

Result run_retained(WorkerPool& workers, const Plan& plan) {
  RetainedContext context{plan, workers.target.version,
                          fmt::format("{}/{}", plan.shape.topic_prefix, workers.target.run_name),
                          Payloads(plan.payload_bytes)};
  RetainedPublisher publisher(context, workers.loop_of(0));
  std::deque<Fetcher> fetchers;
  for (std::size_t i = 0; i < plan.shape.subscribers; ++i) {
    fetchers.emplace_back(context, workers.loop_of(i), i);
  }
  const WorkerPool::RunScope run_scope(workers);
  const auto write_all = [&](std::string_view phase) {
    const std::uint64_t before = publisher.acknowledged;
    workers.for_clients(1, [&](std::size_t /*client*/) { publisher.begin_pass(); });
    workers.await_count(plan.shape.topics, phase,
                        {"retained messages", [&] { return publisher.acknowledged - before; }});
  };
  workers.for_clients(1, [&](std::size_t /*client*/) { publisher.client->connect(); });
  workers.for_clients(fetchers.size(), [&](std::size_t i) { fetchers[i].client->connect(); });
  workers.await_count(fetchers.size() + 1, "setting up", {"connections", [&] { return context.connected.load(); }});
  write_all("storing");

  Result result =
      plan.warm_up_s > 0 ? run_phase(workers, context, fetchers, "warming up", Seconds{plan.warm_up_s}) : Result{};
  if (!result.messages || result.messages->is_clean()) {
    result = run_phase(workers, context, fetchers, "measuring", Seconds{plan.seconds});
  }
  result.broker_resident_bytes = resident_bytes(workers.target.process);
  workers.for_clients(fetchers.size(), [&](std::size_t i) { fetchers[i].client->disconnect(); });
  write_all("removing");
  workers.for_clients(1, [&](std::size_t /*client*/) { publisher.client->disconnect(); });
  return result;
}

}  // namespace ternmq::load
