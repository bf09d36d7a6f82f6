// The server's side of a mutual TLS 1.3 handshake in memory: P-256, X25519, AES-128-GCM and one ticket. Read the Time
// column, since the CPU column includes the client.
#include <benchmark/benchmark.h>

#include <chrono>

#include "ctl/support/authority.hpp"
#include "tls/channel/contexts.hpp"
#include "tls/openssl_crypto.hpp"

namespace ternmq::tls {
namespace {

using Clock = std::chrono::steady_clock;

enum class Client : std::uint8_t { is_new, resumes, returns };

config::Config config_for(const ctl::Credential& authority) {
  const ctl::Credential server = ctl::issue({.purpose = ctl::Purpose::server, .name = "localhost"}, &authority);
  return {.listeners = {{.certificate = {"server.crt", server.certificate_pem()},
                         .key = {"server.key", server.key_pem()},
                         .client_ca = {"ca.crt", authority.certificate_pem()},
                         .require_certificate = true}}};
}

class Rig {
 public:
  explicit Rig(OSSL_LIB_CTX* library) : contexts_(config_, report_, library) {
    crypto_->use_ticket_secrets({});
    SSL_CTX_set1_groups_list(clients_.get(), "X25519");
    SSL_CTX_set_ciphersuites(clients_.get(), "TLS_AES_128_GCM_SHA256");
  }

  // Returns the server's time, or nothing if the handshake did not end as asked.
  std::optional<Clock::duration> connect(Client kind) {
    const bool resumes = kind == Client::resumes;
    const Owned<SSL> client = make_client(kind);
    std::unique_ptr<TlsChannel> channel;
    TlsPeer peer;
    Clock::duration spent{};
    for (int flight = 0; flight < 2; ++flight) {
      SSL_connect(client.get());
      const std::string wire = text_of(*SSL_get_wbio(client.get()));
      BIO_reset(SSL_get_wbio(client.get()));
      Buffer reply(&pool_);
      const Clock::time_point start = Clock::now();
      serve(channel, to_bytes(wire), reply, peer);
      spent += Clock::now() - start;
      BIO_write(SSL_get_rbio(client.get()), reply.bytes().data(), static_cast<int>(reply.size()));
    }
    char none = 0;
    SSL_read(client.get(), &none, 1);
    SSL_set_shutdown(client.get(), SSL_SENT_SHUTDOWN);
    ticket_.reset(SSL_get1_session(client.get()));
    const bool worked = peer.identity == name_ && peer.resumed == resumes && SSL_SESSION_has_ticket(ticket_.get()) == 1;
    return worked ? std::optional(spent) : std::nullopt;
  }

 private:
  Owned<SSL> make_client(Client kind) {
    Owned<SSL> client(SSL_new(clients_.get()));
    SSL_set_bio(client.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    if (kind == Client::is_new) {
      name_ = "sensor-" + std::to_string(++issued_);
      credential_ = ctl::issue({.name = name_}, &authority_);
    }
    if (kind == Client::resumes) {
      SSL_set_session(client.get(), ticket_.get());
    } else {
      SSL_use_certificate(client.get(), credential_.certificate.get());
      SSL_use_PrivateKey(client.get(), credential_.key.get());
    }
    return client;
  }

  // Not inlined, so that a profiler can tell it from the client.
  [[gnu::noinline]] void serve(std::unique_ptr<TlsChannel>& channel, Bytes wire, Buffer& reply, TlsPeer& peer) {
    if (channel == nullptr) {
      channel = crypto_->accept(0, WallTime(std::chrono::seconds(std::time(nullptr))));
    }
    if (crypto_->advance_handshake(channel, wire, reply, peer).status == TlsProgress::Status::established) {
      crypto_->release(*channel);
      channel.reset();
    }
  }

  ctl::Credential authority_ = ctl::issue({.purpose = ctl::Purpose::authority, .name = "CA"}, nullptr);
  config::Config config_ = config_for(authority_);
  config::Report report_;
  Contexts contexts_;
  std::unique_ptr<Crypto> crypto_ = make_crypto(contexts_);
  BlockPool pool_;
  Owned<SSL_CTX> clients_{SSL_CTX_new(TLS_client_method())};
  Owned<SSL_SESSION> ticket_;
  ctl::Credential credential_;
  std::string name_;
  std::size_t issued_ = 0;
};

void tls_handshake(benchmark::State& state, Client kind) {
  Rig rig(state.range(0) != 0 ? minimal_libctx() : nullptr);
  rig.connect(Client::is_new);
  for ([[maybe_unused]] const auto iteration : state) {
    const auto spent = rig.connect(kind);
    if (!spent) {
      state.SkipWithError("a handshake failed");
      break;
    }
    state.SetIterationTime(std::chrono::duration<double>(*spent).count());
  }
}

void in_both_contexts(benchmark::internal::Benchmark* it) {
  it->ArgName("lean")->DenseRange(0, 1)->UseManualTime()->Unit(benchmark::kMicrosecond);
}

BENCHMARK_CAPTURE(tls_handshake, new_certificate, Client::is_new)->Apply(in_both_contexts);
BENCHMARK_CAPTURE(tls_handshake, returning, Client::returns)->Apply(in_both_contexts);
BENCHMARK_CAPTURE(tls_handshake, resumed, Client::resumes)->Apply(in_both_contexts);

}  // namespace
}  // namespace ternmq::tls
