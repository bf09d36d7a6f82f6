// Our stack against Linux's, over a tap in a network namespace of the test's own. Linux keeps real time, so these do.
#include <arpa/inet.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "net/host.hpp"
#include "support/fixtures.hpp"

namespace ternmq::net::test {
namespace {

// What stands before each frame on the tap, as on a virtio card.
struct OffloadHeader {
  std::uint8_t flags = 0;
  std::uint8_t cut_as = 0;
  std::uint16_t header_bytes = 0;
  std::uint16_t segment_bytes = 0;
  std::uint16_t checksum_start = 0;
  std::uint16_t checksum_offset = 0;
};

class Descriptor : Pinned {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor() { ::close(number_); }
  int operator*() const { return number_; }

 private:
  int number_;
};

RunTime real_time() { return RunTime{std::chrono::steady_clock::now().time_since_epoch()}; }

sockaddr socket_address(Ipv4 address, std::uint16_t port) {
  return std::bit_cast<sockaddr>(sockaddr_in{AF_INET, htons(port), {htonl(std::to_underlying(address))}});
}

// IPv6 sockets take IPv4 addresses too, in their mapped form.
struct SocketAddress {
  SocketAddress(const Ip& address, std::uint16_t port)
      : value{.sin6_family = AF_INET6,
              .sin6_port = htons(port),
              .sin6_addr = std::bit_cast<in6_addr>(to_address(address))} {}
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&value); }

  sockaddr_in6 value;
};

int stream_socket() { return socket(AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }

struct Trial {
  Path::Faults faults;
  std::uint32_t seed = 0;
  bool offloads = false;
  std::size_t bytes_to_linux = 0;
  std::size_t bytes_from_linux = 0;
  bool readers_start_late = false;  // Each side reads only once the other has met a shut window.
  bool uses_ipv6 = false;
  bool we_dial = false;
};

// Linux is 10.0.0.1 or 2001:db8::1. One side connects, both send their bytes and a FIN, and each checks what it got.
class Exchange {
 public:
  explicit Exchange(const Trial& trial)
      : host(trial.uses_ipv6 ? dual_settings() : fixed_settings(), trial.offloads),
        trial_(trial),
        to_linux_(trial.faults, 2 * trial.seed),
        from_linux_(trial.faults, 2 * trial.seed + 1),
        linux_reads_(!trial.readers_start_late) {
    host.trusts_checksums = trial.offloads;
    host.secret = trial.seed;
    host.work = [this] { serve(); };
  }

  void run() {
    ASSERT_NO_FATAL_FAILURE(connect());
    for (const RunTime limit = real_time() + 60s; !linux_saw_end_ || !is_closed_;) {
      ASSERT_LT(real_time(), limit) << linux_received_ << " bytes reached Linux, and " << received_ << " reached us";
      if (has_socket()) {
        use_socket();
      }
      move_frames();
      ASSERT_FALSE(testing::Test::HasFailure());
    }
    EXPECT_EQ(linux_received_, trial_.bytes_to_linux);
    EXPECT_EQ(received_, trial_.bytes_from_linux);
    EXPECT_EQ(host.counters().dropped(Fault::bad_checksum), 0);
    EXPECT_EQ(host.counters().resets_sent, 0);
  }

  [[nodiscard]] tcp_info linux_view() const {
    tcp_info info{};
    socklen_t size = sizeof info;
    EXPECT_EQ(getsockopt(*socket_, IPPROTO_TCP, TCP_INFO, &info, &size), 0);
    return info;
  }

  Host host;

 private:
  void connect() {
    ifreq request{.ifr_ifrn = {"tap0"}};
    request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
    ASSERT_EQ(ioctl(*tap_, TUNSETIFF, &request), 0);
    ASSERT_EQ(ioctl(*tap_, TUNSETOFFLOAD, trial_.offloads ? TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6 : 0), 0);
    request.ifr_addr = socket_address(gateway_address, 0);
    ASSERT_EQ(ioctl(*Descriptor{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)}, SIOCSIFADDR, &request), 0);
    request.ifr_flags = IFF_UP;
    ASSERT_EQ(ioctl(*socket_, SIOCSIFFLAGS, &request), 0);
    if (const int small = 64 * kib; trial_.readers_start_late) {
      ASSERT_EQ(setsockopt(*socket_, SOL_SOCKET, SO_RCVBUF, &small, sizeof small), 0);
    }
    const Ip theirs = trial_.uses_ipv6 ? any_ip("2001:db8::1") : gateway_address;
    if (trial_.uses_ipv6) {
      ASSERT_NO_FATAL_FAILURE(add_address6(theirs));
    }
    const SocketAddress own(theirs, trial_.we_dial ? mqtt_port : 0);
    for (const RunTime limit = real_time() + 10s; bind(*socket_, own.get(), sizeof own) != 0; sched_yield()) {
      ASSERT_TRUE(errno == EADDRNOTAVAIL && real_time() < limit);  // Linux makes an address usable in the background.
    }
    if (trial_.we_dial) {
      ASSERT_EQ(listen(*socket_, 1), 0);
      host.dial(describe(theirs));
      return;
    }
    const SocketAddress server(trial_.uses_ipv6 ? our_address6 : our_address, mqtt_port);
    ASSERT_EQ(::connect(*socket_, server.get(), sizeof server), -1);
    ASSERT_EQ(errno, EINPROGRESS);
  }

  // Neither side spends a real second on probing for its address.
  void add_address6(const Ip& address) {
    std::ofstream("/proc/sys/net/ipv6/conf/tap0/accept_dad") << 0;
    const struct {
      Address address;
      std::uint32_t prefix_bits;
      unsigned interface;
    } request{to_address(address), 64, if_nametoindex("tap0")};
    ASSERT_EQ(ioctl(*socket_, SIOCSIFADDR, &request), 0);
    host.now = real_time() - 1s;
    host.wait(1s);
  }

  // The accepted socket takes the listener's place.
  bool has_socket() {
    if (trial_.we_dial && !has_accepted_) {
      const Descriptor accepted{accept4(*socket_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
      has_accepted_ = *accepted >= 0 && dup3(*accepted, *socket_, O_CLOEXEC) >= 0;
    }
    return !trial_.we_dial || has_accepted_;
  }

  void use_socket() {
    while (linux_sent_ < trial_.bytes_from_linux) {
      const std::string bytes = stream(linux_sent_, std::min(trial_.bytes_from_linux - linux_sent_, 32 * kib));
      const ssize_t count = ::send(*socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (count < 0) {
        ASSERT_EQ(errno, EAGAIN);
        break;
      }
      linux_sent_ += count;
    }
    if (linux_sent_ == trial_.bytes_from_linux && !host.streams.empty() && !std::exchange(linux_has_finished_, true)) {
      ASSERT_EQ(shutdown(*socket_, SHUT_WR), 0);
    }
    linux_reads_ = linux_reads_ || host.counters().window_probes > 0;
    while (linux_reads_ && !linux_saw_end_) {
      const ssize_t count = read(*socket_, scratch_.data(), scratch_.size());
      if (count < 0) {
        ASSERT_EQ(errno, EAGAIN);
        break;
      }
      ASSERT_TRUE(to_text(Bytes{scratch_}.first(count)) == stream(linux_received_, count)) << "at " << linux_received_;
      linux_received_ += count;
      linux_saw_end_ = count == 0;
    }
  }

  void move_frames() {
    const RunTime due = std::min({host.due, to_linux_.next_due(), from_linux_.next_due(), real_time() + 1ms});
    const timespec patience{.tv_nsec = std::max<Duration>(due - real_time(), 0s).count()};
    pollfd tap{.fd = *tap_, .events = POLLIN};
    ppoll(&tap, 1, &patience, nullptr);
    host.now = real_time();
    for (ssize_t count = 0; (count = read(*tap_, scratch_.data(), scratch_.size())) > 0;) {
      put(from_linux_, {scratch_.begin() + sizeof(OffloadHeader), scratch_.begin() + count});
    }
    host.turn(from_linux_.take_due(host.now));
    for (const Host::Sent& sent : std::exchange(host.sent, {})) {
      const std::uint8_t cut_as = trial_.uses_ipv6 ? 4 : 1;
      const OffloadHeader header{.flags = static_cast<std::uint8_t>(sent.checksum_start != 0),
                                 .cut_as = sent.segment_bytes != 0 ? cut_as : std::uint8_t{0},
                                 .segment_bytes = sent.segment_bytes,
                                 .checksum_start = sent.checksum_start,
                                 .checksum_offset = tcp_checksum_offset};
      Frame frame(sizeof header + sent.bytes.size());
      copy_bytes(copy_bytes(frame.data(), std::bit_cast<std::array<std::uint8_t, sizeof header>>(header)), sent.bytes);
      put(to_linux_, frame);
    }
    for (const Frame& frame : to_linux_.take_due(host.now)) {
      ASSERT_EQ(::write(*tap_, frame.data(), frame.size()), frame.size());
    }
  }

  // The handshake is spared: a loss there costs a second of real time, and the scripted tests cover it.
  void put(Path& path, const Frame& frame) const {
    path.faults.loss = host.streams.empty() ? 0 : trial_.faults.loss;
    path.put(frame, host.now);
  }

  void serve() {
    if (host.streams.empty() || is_closed_) {
      return;
    }
    Stream& ours = host.streams.front();
    ASSERT_TRUE(ours.received == stream(received_, ours.received.size())) << "at " << received_;
    received_ += std::exchange(ours.received, {}).size();
    if (trial_.readers_start_late && !has_paused_) {
      has_paused_ = true;
      host.stack.pause(ours.handle);
    } else if (trial_.readers_start_late && linux_view().tcpi_backoff > 0) {
      host.stack.resume(ours.handle);
    }
    if (ours.is_sending) {
      return;
    }
    if (sent_ < trial_.bytes_to_linux) {
      const std::size_t size =
          std::min<std::size_t>(trial_.bytes_to_linux - sent_, 1 + random_() % (1 << random_() % 18));
      host.send(ours, stream(std::exchange(sent_, sent_ + size), size));
    } else if (ours.ends > 0) {
      is_closed_ = true;
      host.stack.close(ours.handle);
    }
  }

  Trial trial_;
  Path to_linux_;
  Path from_linux_;
  Descriptor tap_{open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC)};
  Descriptor socket_{stream_socket()};
  std::mt19937 random_{trial_.seed};
  Frame scratch_ = Frame(128 * kib);
  std::size_t sent_ = 0;
  std::size_t received_ = 0;
  std::size_t linux_sent_ = 0;
  std::size_t linux_received_ = 0;
  bool linux_reads_;
  bool has_accepted_ = false;
  bool linux_has_finished_ = false;
  bool linux_saw_end_ = false;
  bool has_paused_ = false;
  bool is_closed_ = false;
};

// A namespace belongs to a thread, and goes with it.
void against_linux(const Trial& trial, const std::function<void(Exchange&)>& check) {
  std::thread([&] {
    if (unshare(CLONE_NEWNET) != 0 || *Descriptor{open("/dev/net/tun", O_RDWR | O_CLOEXEC)} < 0) {
      GTEST_SKIP() << "a network namespace with a tap is not permitted: " << std::generic_category().message(errno);
    }
    if (*Descriptor{stream_socket()} < 0) {
      GTEST_SKIP() << "this kernel has no IPv6";
    }
    SCOPED_TRACE(testing::Message() << "seed " << trial.seed);
    Exchange exchange(trial);
    ASSERT_NO_FATAL_FAILURE(exchange.run());
    check(exchange);
  }).join();
}

TEST(NetAgainstLinux, AgreesOnAllOptionsAndCarriesBothStreams) {
  for (const bool offloads : {false, true}) {
    against_linux({.offloads = offloads, .bytes_to_linux = 4 * mib, .bytes_from_linux = 4 * mib}, [&](Exchange& done) {
      constexpr unsigned wanted = TCPI_OPT_TIMESTAMPS | TCPI_OPT_SACK | TCPI_OPT_WSCALE;
      EXPECT_EQ(done.linux_view().tcpi_options & wanted, wanted);
      EXPECT_EQ(done.linux_view().tcpi_snd_mss, 1448);
    });
  }
}

TEST(NetAgainstLinux, EitherSideConnectsOverEitherVersion) {
  for (const auto& [uses_ipv6, we_dial] : {std::pair{false, true}, {true, false}, {true, true}}) {
    for (const bool offloads : {false, true}) {
      SCOPED_TRACE(fmt::format("IPv6 {}, we dial {}, offloads {}", uses_ipv6, we_dial, offloads));
      const Trial trial{.offloads = offloads,
                        .bytes_to_linux = mib,
                        .bytes_from_linux = mib,
                        .uses_ipv6 = uses_ipv6,
                        .we_dial = we_dial};
      against_linux(trial, [&](Exchange& done) {
        constexpr unsigned wanted = TCPI_OPT_TIMESTAMPS | TCPI_OPT_SACK | TCPI_OPT_WSCALE;
        EXPECT_EQ(done.linux_view().tcpi_options & wanted, wanted);
        EXPECT_EQ(done.linux_view().tcpi_snd_mss, trial.uses_ipv6 ? 1428 : 1448);
        EXPECT_EQ(done.host.counters().dialed, trial.we_dial ? 1 : 0);
        EXPECT_EQ(done.host.counters().dropped(Fault::bad_icmp), 0);
      });
    }
  }
}

TEST(NetAgainstLinux, SurvivesLossReorderingAndDuplication) {
  const Path::Faults faults{.delay = 500us, .loss = 0.02, .duplication = 0.02, .reordering = 0.05};
  // A hundredth of the seeds, since each takes real time.
  for (std::uint32_t seed = 0; seed < 2 + ternmq::test::seed_count(0) / 100; ++seed) {
    const bool offloads = seed % 2 == 1;  // Then the frames are so few that all may be spared.
    against_linux({faults, seed, offloads, 2 * mib, 2 * mib}, [&](Exchange& done) {
      EXPECT_TRUE(offloads || done.host.counters().retransmissions > 0);
      EXPECT_TRUE(offloads || done.host.counters().segments_out_of_order > 0);
    });
  }
}

TEST(NetAgainstLinux, ShutWindowsOpenAgainOnBothSides) {
  against_linux({.bytes_to_linux = mib, .bytes_from_linux = 6 * mib, .readers_start_late = true}, [](Exchange& done) {
    EXPECT_GT(done.host.counters().window_probes, 0);
    EXPECT_EQ(done.host.counters().segments_without_room, 0);
  });
}

}  // namespace
}  // namespace ternmq::net::test
