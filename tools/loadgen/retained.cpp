// The workload of retained messages.
#include "loadgen/workloads.hpp"

namespace ternmq::load {
namespace {

struct Shelf {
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
class Stocker : Pinned {
 public:
  Stocker(Shelf& shelf, Loop& loop) : client(loop.make_client("p")), shelf_(shelf) {
    client->on_connected = [this] { ++shelf_.connected; };
    client->on_packet = [this](const mqtt::Frame& frame) {
      acknowledged += read_receipt(frame, shelf_.version, client->output()) ? 1 : 0;
    };
    client->after_read = [this] { publish(); };
  }

  // The first pass stores, and the second removes.
  void begin_pass() {
    end_ += shelf_.plan.shape.topics;
    publish();
    client->flush();
  }

  const std::shared_ptr<Client> client;
  std::atomic<std::uint64_t> acknowledged = 0;

 private:
  void publish() {
    constexpr std::uint16_t window = 20;  // What Mosquitto allows a client of 3.1.1 by default.
    const std::uint32_t topics = shelf_.plan.shape.topics;
    for (; sent_ < std::min(end_, acknowledged + std::min(window, client->welcome.in_flight_max)); ++sent_) {
      const std::string topic = fmt::format("{}/{}/{}", shelf_.root, sent_ % topics / 100, sent_ % topics % 100);
      const std::size_t size = sent_ < topics ? shelf_.payloads.size() : 0;
      write_publish_head(client->output(), shelf_.version,
                         {.topic = topic, .payload_size = size, .qos = mqtt::Qos::at_least_once, .retain = true},
                         sent_);
      if (size != 0) {
        shelf_.payloads.append(client->output(), topic, {.number = sent_});
      }
    }
  }

  Shelf& shelf_;
  std::uint64_t sent_ = 0;
  std::uint64_t end_ = 0;
};

// Each SUBSCRIBE brings all the retained messages again, in any order.
class Fetcher : Pinned {
 public:
  Fetcher(Shelf& shelf, Loop& loop, std::size_t index)
      : client(loop.make_client(fmt::format("s{}", index))), shelf_(shelf), loop_(loop), filter_(shelf.root + "/#") {
    client->on_connected = [this] { ++shelf_.connected; };
    client->on_packet = [this](const mqtt::Frame& frame) { on_packet(frame); };
    client->after_read = [this] {
      shelf_.delivered += std::exchange(uncounted_, 0);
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
  [[nodiscard]] mqtt::Qos qos() const { return static_cast<mqtt::Qos>(shelf_.plan.qos); }

  void fetch() {
    if (is_fetching_ && missing_ == 0 && !awaits_suback_) {
      missing_ = shelf_.plan.shape.topics;
      shelf_.expected += missing_;
      seen_.assign(missing_, false);
      awaits_suback_ = true;
      asked_at_ = Clock::now();
      write_subscribe(client->output(), shelf_.version, {&filter_, 1}, qos());
    }
  }

  void on_packet(const mqtt::Frame& frame) {
    if (frame.type() == mqtt::PacketType::suback) {
      read_suback(frame, shelf_.version, {&filter_, 1}, qos());
      awaits_suback_ = false;
    } else if (const auto message = read_delivery(frame, shelf_.version, client->output())) {
      const std::optional<Stamp> stamp = shelf_.payloads.read(message->topic, message->payload);
      if (!stamp || stamp->number >= seen_.size() || !message->retain) {
        ++shelf_.corrupted;
      } else if (seen_[stamp->number]) {
        ++shelf_.duplicated;
      } else {
        seen_[stamp->number] = true;
        --missing_;
        ++uncounted_;
        loop_.latencies.add(client->read_at - asked_at_);
      }
    }
  }

  Shelf& shelf_;
  Loop& loop_;
  std::string filter_;
  std::vector<bool> seen_;
  std::uint32_t missing_ = 0;
  std::uint64_t uncounted_ = 0;
  Clock::time_point asked_at_;
  bool awaits_suback_ = false;
  bool is_fetching_ = false;
};

Result run_phase(Crew& crew, Shelf& shelf, std::deque<Fetcher>& fetchers, std::string_view name, Seconds time) {
  shelf.expected = shelf.delivered = 0;
  const Progress progress{"delivered", [&] { return shelf.delivered.load(); }};
  const Meter meter(crew);
  crew.for_clients(fetchers.size(), [&](std::size_t i) { fetchers[i].set_fetching(true); });
  crew.pass(time, name, progress);
  crew.for_clients(fetchers.size(), [&](std::size_t i) { fetchers[i].set_fetching(false); });
  crew.await([&] { return shelf.delivered == shelf.expected; }, drain_patience, "draining", progress);
  const std::uint64_t delivered = shelf.delivered;
  return {.usage = meter.read(),
          .latencies = crew.take_latencies(),
          .messages = Tally{.published = shelf.plan.shape.topics,
                            .delivered = delivered,
                            .lost = shelf.expected - delivered,
                            .duplicated = shelf.duplicated,
                            .corrupted = shelf.corrupted}};
}

}  // namespace

Result run_retained(Crew& crew, const Plan& plan) {
  Shelf shelf{plan, crew.target.version, fmt::format("{}/{}", plan.shape.topic_prefix, crew.target.run_name),
              Payloads(plan.payload_bytes)};
  Stocker stocker(shelf, crew.loop_of(0));
  std::deque<Fetcher> fetchers;
  for (std::size_t i = 0; i < plan.shape.subscribers; ++i) {
    fetchers.emplace_back(shelf, crew.loop_of(i), i);
  }
  const Crew::Shift shift(crew);
  const auto write_all = [&](std::string_view phase) {
    const std::uint64_t before = stocker.acknowledged;
    crew.for_clients(1, [&](std::size_t /*client*/) { stocker.begin_pass(); });
    crew.await_count(plan.shape.topics, phase, {"retained messages", [&] { return stocker.acknowledged - before; }});
  };
  crew.for_clients(1, [&](std::size_t /*client*/) { stocker.client->connect(); });
  crew.for_clients(fetchers.size(), [&](std::size_t i) { fetchers[i].client->connect(); });
  crew.await_count(fetchers.size() + 1, "setting up", {"connections", [&] { return shelf.connected.load(); }});
  write_all("storing");

  Result result =
      plan.warm_up_s > 0 ? run_phase(crew, shelf, fetchers, "warming up", Seconds{plan.warm_up_s}) : Result{};
  if (!result.messages || result.messages->is_clean()) {
    result = run_phase(crew, shelf, fetchers, "measuring", Seconds{plan.seconds});
  }
  result.broker_resident_bytes = resident_bytes(crew.target.process);
  crew.for_clients(fetchers.size(), [&](std::size_t i) { fetchers[i].client->leave(); });
  write_all("removing");
  crew.for_clients(1, [&](std::size_t /*client*/) { stocker.client->leave(); });
  return result;
}

}  // namespace ternmq::load
