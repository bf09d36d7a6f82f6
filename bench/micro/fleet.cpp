// Resident memory for each idle mutual TLS connection, at more connections than a test machine has descriptors for.
// Every client does a real handshake with the real shard, in memory, and then keeps nothing.
#include <fmt/core.h>
#include <unistd.h>

#include <fstream>

#include "base/text.hpp"
#include "memory_tls.hpp"

namespace ternmq::bench {
namespace {

constexpr std::uint32_t at_once = 16;
// These fill the caches of fixed size, and do not count.
constexpr std::uint32_t warm_up_count = 64 * at_once;

std::int64_t resident_bytes() {
  std::int64_t size = 0;
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

class Fleet : Pinned {
 public:
  Fleet() {
    machine_.on_output = [this](Socket socket, Bytes bytes) {
      MemoryTls::feed(*dialling_[std::to_underlying(socket) % at_once].ssl, bytes);
    };
  }

  // All but the first few resume a session, which saves the client's time and leaves the same state behind.
  void grow_to(std::uint32_t count) {
    while (size_ < count) {
      for (Client& client : dialling_) {
        client = {machine_.accept(), tls_.make_client(), fmt::format("device-{:07}", size_++),
                  std::move(client.ticket)};
        SSL_set_session(client.ssl.get(), client.ticket.get());
      }
      for (std::uint32_t connected = 0, turns = 0; connected < at_once; machine_.turn()) {
        connected +=
            static_cast<std::uint32_t>(std::ranges::count_if(dialling_, [&](Client& it) { return advance(it); }));
        if (++turns > 1000) {
          throw std::runtime_error(fmt::format("the broker stopped answering near {} connections", size_));
        }
      }
    }
  }

  [[nodiscard]] std::uint64_t size() const { return site_.shared.sessions.used(); }

 private:
  struct Client {
    Socket socket{};
    tls::Owned<SSL> ssl;
    std::string unsent_id;
    tls::Owned<SSL_SESSION> ticket;
  };

  // True once, at the CONNACK.
  bool advance(Client& client) {
    SSL* const ssl = client.ssl.get();
    if (ssl == nullptr) {
      return false;
    }
    if (!client.unsent_id.empty() && SSL_do_handshake(ssl) == 1) {
      MemoryTls::write(*ssl, MemoryMachine::connect_packet(std::exchange(client.unsent_id, {})).bytes());
    }
    if (const std::string records = MemoryTls::take_records(*ssl); !records.empty()) {
      machine_.receive(client.socket, to_bytes(records));
    }
    std::array<std::uint8_t, 4> answer{};
    if (!client.unsent_id.empty() || SSL_read(ssl, answer.data(), answer.size()) <= 0 ||
        answer != decltype(answer){0x20, 2, 0, 0}) {
      return false;
    }
    client.ticket.reset(SSL_get1_session(ssl));
    SSL_set_shutdown(ssl, SSL_SENT_SHUTDOWN);  // Otherwise freeing it would invalidate the ticket.
    client.ssl.reset();
    return true;
  }

  MemoryTls tls_;
  Site site_{tls_.listener(), 1};
  MemoryMachine machine_{site_, 0};
  std::array<Client, at_once> dialling_;
  std::uint32_t size_ = 0;
};

void measure(std::uint32_t count_max) {
  Fleet fleet;
  fleet.grow_to(warm_up_count);
  const std::int64_t before = resident_bytes();
  for (std::uint32_t count = std::min(10'000U, count_max), done = 0; done < count_max;
       count = std::min(10 * count, count_max)) {
    fleet.grow_to(warm_up_count + count);
    const auto added = static_cast<std::int64_t>(fleet.size() - warm_up_count);
    fmt::print("{} connections: {} bytes each, {} MiB in all\n", added, (resident_bytes() - before) / added,
               resident_bytes() / mib);
    std::fflush(stdout);
    done = count;
  }
}

}  // namespace
}  // namespace ternmq::bench

int main(int argc, char** argv) try {
  const auto count = argc == 2 ? ternmq::parse_number<std::uint32_t>(argv[1]) : std::nullopt;
  if (!count || *count == 0 || *count > 1'900'000) {
    throw std::runtime_error("give the number of connections, from 1 to 1900000");
  }
  ternmq::bench::measure(*count);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "ternmq-fleet: %s\n", error.what());
  return 1;
}
