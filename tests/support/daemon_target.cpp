// The real daemon, or the unikernel in QEMU, as a Target, over loopback.
#include <arpa/inet.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/text.hpp"
#include "daemon/os/descriptor.hpp"
#include "support/target.hpp"

namespace ternmq::test {
namespace {

using host::Descriptor;

// Only a failing test waits this long.
constexpr int read_timeout_ms = 60'000;

std::optional<std::string> read_some(const Descriptor& from, int timeout_ms = read_timeout_ms) {
  pollfd wanted{from.get(), POLLIN, 0};
  if (poll(&wanted, 1, timeout_ms) == 0) {
    return "";
  }
  std::string bytes(std::size_t{1} << 16, '\0');
  const ssize_t size = ::read(from.get(), bytes.data(), bytes.size());
  return size > 0 ? std::optional{bytes.substr(0, static_cast<std::size_t>(size))} : std::nullopt;
}

class SocketWire final : public Wire {
 public:
  explicit SocketWire(std::uint16_t port) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    const int on = 1;
    setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    EXPECT_EQ(::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)), 0);
  }

  // A failure shows as the end of the stream.
  void write(const std::string& bytes) override { ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL); }
  void finish_writing() override { ::shutdown(socket_.get(), SHUT_WR); }
  std::optional<std::string> read() override { return read_some(socket_); }

 private:
  Descriptor socket_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

std::string daemon_path() {
  const char* const chosen = secure_getenv("TERNMQ_DAEMON");
  return chosen != nullptr ? chosen : TERNMQ_DAEMON;
}

std::string with_storage(std::string toml, const std::string& line) {
  constexpr std::string_view heading = "[storage]\n";
  if (!toml.contains(heading)) {
    toml.append("\n").append(heading);
  }
  return toml.insert(toml.find(heading) + heading.size(), line + "\n");
}

struct ScratchDirectory : Pinned {
  ScratchDirectory() { EXPECT_NE(mkdtemp(path.data()), nullptr); }
  ~ScratchDirectory() { std::filesystem::remove_all(path); }

  std::string path = testing::TempDir() + "ternmq-XXXXXX";
};

class Daemon final : public Target {
 public:
  Daemon(const std::string& toml, const TargetChoice& choice) {
    const std::string file = testing::TempDir() + "ternmq-" + std::to_string(getpid()) + ".toml";
    std::ofstream(file) << with_storage(toml, choice.stores ? "directory = '" + data_.path + "'" : "enabled = false");
    std::vector<std::string> words{
        daemon_path(), "-c", file, "--event-loop", choice.kind, "--shards", std::to_string(choice.shards)};
    if (choice.kind != "io_uring" && choice.kind != "asio") {
      static const ScratchDirectory saved_boots;
      words.front() = TERNMQ_GUEST_BROKER;
      if (choice.kind != "direct" && !choice.stores) {
        words.push_back("--saved-boots=" + saved_boots.path);
      }
    }
    spawn(std::move(words));
    while (!log_.contains("is ready")) {
      const std::string more = read_some(stderr_).value_or("");
      if (more.empty()) {
        throw std::runtime_error("the daemon did not start:\n" + log_);
      }
      log_ += more;
    }
    ::unlink(file.c_str());
    constexpr std::string_view announcement = "listening on 127.0.0.1:";
    port_ = static_cast<std::uint16_t>(std::stoi(log_.substr(log_.find(announcement) + announcement.size())));
    log_reader_ = std::thread([this] {
      while (const auto more = read_some(stderr_, -1)) {
        log_ += *more;
      }
    });
  }

  ~Daemon() override {
    ::kill(process_, SIGTERM);
    int status = 0;
    waitpid(process_, &status, 0);
    log_reader_.join();
    EXPECT_EQ(status, 0) << log_;
  }

  std::unique_ptr<Wire> open() override { return std::make_unique<SocketWire>(port_); }

 private:
  void spawn(std::vector<std::string> words) {
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
    stderr_ = Descriptor(ends[0]);
    const Descriptor write_end(ends[1]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, write_end.get(), STDERR_FILENO);
    EXPECT_EQ(posix_spawn(&process_, arguments[0], &actions, nullptr, arguments.data(), environ), 0);
    posix_spawn_file_actions_destroy(&actions);
  }

  ScratchDirectory data_;
  pid_t process_ = 0;
  Descriptor stderr_;
  std::string log_;
  std::thread log_reader_;
  std::uint16_t port_ = 0;
};

}  // namespace

TargetChoice TargetChoice::from_environment() {
  const char* const chosen = secure_getenv("TERNMQ_TEST_TARGET");
  if (chosen == nullptr) {
    return {};
  }
  const auto parts = split(chosen, ':');
  return {std::string(parts.front()), parse_number<std::uint32_t>(parts.back()).value_or(1), parts.size() == 3};
}

std::unique_ptr<Target> start_daemon(const std::string& toml, const TargetChoice& choice) {
  return std::make_unique<Daemon>(toml, choice);
}

}  // namespace ternmq::test
