// Reading and writing PUBLISH. The argument is the protocol level.
#include <benchmark/benchmark.h>

#include <array>

#include "mqtt/encode.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::mqtt {
namespace {

constexpr std::array<std::uint8_t, 64> payload{};
constexpr OutgoingPublish reading{.topic = "devices/sensor-4711/telemetry",
                                  .payload_size = payload.size(),
                                  .id = PacketId{1},
                                  .qos = Qos::at_least_once};

void write_reading(Buffer& out, Version version) {
  if (encode_publish_head(out, {version}, reading)) {
    out.append(payload);
  }
}

void encode_publish(benchmark::State& state) {
  Buffer out;
  for ([[maybe_unused]] const auto iteration : state) {
    out.drop_back(out.size());
    write_reading(out, static_cast<Version>(state.range()));
    benchmark::ClobberMemory();
  }
}

void frame_and_parse_publish(benchmark::State& state) {
  const auto version = static_cast<Version>(state.range());
  Buffer stream;
  write_reading(stream, version);
  for ([[maybe_unused]] const auto iteration : state) {
    benchmark::DoNotOptimize(parse_publish(next_frame(stream.bytes(), mib).value(), version).value());
  }
}

void check_name(benchmark::State& state) {
  for ([[maybe_unused]] const auto iteration : state) {
    benchmark::DoNotOptimize(check_topic_name(reading.topic));
  }
}

BENCHMARK(encode_publish)->Arg(4)->Arg(5);
BENCHMARK(frame_and_parse_publish)->Arg(4)->Arg(5);
BENCHMARK(check_name);

}  // namespace
}  // namespace ternmq::mqtt
