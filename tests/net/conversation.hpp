// A scripted TCP peer. Numbers count the bytes of each stream from 0, and a full segment holds 1000 of them.
// On the wire both streams start just short of the wrap, so every script crosses it.
#pragma once
#include <gtest/gtest.h>

#include "net/host.hpp"

namespace ternmq::net::test {

struct Say {
  std::int64_t seq = -1;  // By default, behind the furthest byte that the peer has sent.
  std::size_t size = 0;
  std::int64_t ack = -1;  // By default, as in its last segment.
  std::vector<std::pair<int, int>> sacks;
  std::uint8_t flags = flag::ack;
  int window = -1;       // In KiB. By default, as in its last segment.
  Duration echo_age{};   // How old the timestamp of ours is that it echoes.
  Duration stamp_age{};  // How old its own is.
};

class Conversation : public testing::Test {
 protected:
  static constexpr SynOptions modern{.mss = 1012, .window_shift = 10, .permits_sack = true};
  static constexpr Seq near_wrap{UINT32_MAX - 1500};

  void SetUp() override { start(); }

  void start(const Settings& settings = fixed_settings(), bool offloads = false) {
    host = std::make_unique<Host>(settings, offloads);
    host->meet_gateway();
    host->turn({syn()});
    host->now += 4us * (near_wrap - segment_of(host->sent.back().bytes, offloads).seq);
    host->turn({tcp_frame(flow, {.seq = their_start, .flags = flag::rst})});
    host->meet_gateway();
    host->log.clear();
  }

  [[nodiscard]] Frame syn() const {
    return tcp_frame(flow, {.seq = their_start - 1, .flags = flag::syn, .offer = offer, .timestamps = stamps({})});
  }

  // Sends the SYN, and learns our numbers from the answer.
  void knock() {
    host->turn({syn()});
    const Segment answer = segment_of(host->sent.back().bytes, true);
    our_start = answer.seq + 1;
    our_clock_offset_ = answer.timestamps.value_or(Timestamps{}).value - clock_ms(0s);
    sent_end_ = acknowledged_ = 0;
    ASSERT_EQ(gets(), "syn");
  }

  // The round trip is 10 ms.
  Stream& connect() {
    knock();
    host->wait(10ms);
    says({.echo_age = 10ms});
    return host->streams.at(host->streams.size() - 1);
  }

  Frame frame(const Say& say) {
    const std::int64_t seq = say.seq == -1 ? sent_end_ : say.seq;
    const std::string bytes = stream(seq, say.size);
    acknowledged_ = say.ack == -1 ? acknowledged_ : say.ack;
    window_kib_ = say.window == -1 ? window_kib_ : say.window;
    Segment segment{.seq = their_start + seq,
                    .ack = our_start + acknowledged_,
                    .flags = say.flags,
                    .window = static_cast<std::uint16_t>(offer.window_shift ? window_kib_ : UINT16_MAX),
                    .timestamps = stamps(say),
                    .payload = to_bytes(bytes)};
    for (const auto& [begin, end] : say.sacks) {
      segment.sacks.add({our_start + begin, our_start + end});
    }
    if (segment.end() != segment.seq && !segment.has(flag::syn)) {
      sent_end_ = std::max<std::int64_t>(sent_end_, segment.end() - their_start);
    }
    return tcp_frame(flow, segment);
  }

  void says(const Say& say) { host->turn({frame(say)}); }

  void after(Duration length, const Say& say) {
    host->wait(length);
    says(say);
  }

  void we_send(Stream& ours, std::size_t size) {
    host->send(ours,
               stream(std::exchange(queued_[ours.flow.remote_port], queued_[ours.flow.remote_port] + size), size));
    host->turn();
  }

  // What the peer got since it last looked, as in "0-3000/3; fin 3000 ack 5": three segments of data, then a FIN.
  std::string gets() {
    std::vector<std::string> lines;
    SeqRange run;
    int run_segments = 0;
    for (const Host::Sent& sent : std::exchange(host->sent, {})) {
      if (is_arp(sent.bytes)) {
        continue;
      }
      last_frame = sent.bytes;
      last = segment_of(last_frame, sent.checksum_start != 0);
      if (last.payload.empty()) {
        run_segments = 0;
        lines.push_back(describe_control(last));
        continue;
      }
      EXPECT_TRUE(to_text(last.payload) == stream(last.seq - our_start, last.payload.size()));
      if (run_segments == 0 || run.end != last.seq) {
        run.begin = last.seq;
        run_segments = 0;
        lines.emplace_back();
      }
      run.end = last.end();
      lines.back() = fmt::format("{}-{}", run.begin - our_start, run.end - our_start) +
                     (++run_segments > 1 ? fmt::format("/{}", run_segments) : "") +
                     (last.ack != their_start ? fmt::format(" ack {}", last.ack - their_start) : "");
    }
    std::string text;
    for (const std::string& line : lines) {
      text += (text.empty() ? "" : "; ") + line;
    }
    return text;
  }

  std::string gets_within(Duration length) {
    host->wait(length);
    return gets();
  }

  [[nodiscard]] const Counters& counters() const { return host->counters(); }

  std::unique_ptr<Host> host;
  Flow flow{ip("192.0.2.7"), 40000, mqtt_port};
  SynOptions offer = modern;
  bool uses_timestamps = true;
  Seq their_start = near_wrap;
  Seq our_start;
  Frame last_frame;
  Segment last;

 private:
  [[nodiscard]] std::uint32_t clock_ms(Duration age) const {
    return static_cast<std::uint32_t>((host->now - age).time_since_epoch() / 1ms);
  }

  [[nodiscard]] std::optional<Timestamps> stamps(const Say& say) const {
    const Timestamps now{clock_ms(say.stamp_age), clock_ms(say.echo_age) + our_clock_offset_};
    return uses_timestamps ? std::optional{now} : std::nullopt;
  }

  [[nodiscard]] std::string describe_control(const Segment& segment) const {
    if (segment.has(flag::syn | flag::rst)) {
      return segment.has(flag::syn) ? "syn" : "rst";
    }
    std::string text = segment.has(flag::fin) ? fmt::format("fin {} ", segment.seq - our_start) : "";
    text += fmt::format("ack {}", segment.ack - their_start);
    for (const SeqRange block : segment.sacks.all()) {
      text += fmt::format(" [{}-{}]", block.begin - their_start, block.end - their_start);
    }
    return text + (segment.window == 0 ? " shut" : "");
  }

  std::uint32_t our_clock_offset_ = 0;
  std::int64_t sent_end_ = 0;
  std::int64_t acknowledged_ = 0;
  int window_kib_ = 8192;
  std::map<std::uint16_t, std::size_t> queued_;
};

}  // namespace ternmq::net::test
