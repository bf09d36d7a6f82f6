// Times OpenSSL's ciphers, and a mutual TLS handshake in memory.
#include "tls/crypto/openssl.hpp"
#include "unikernel/diagnosis/checks.hpp"

namespace ternmq::unikernel::diagnosis {
namespace {

using tls::Owned;

constexpr std::size_t timed_record_bytes = 16 * kib;

std::uint64_t time_cipher(const EVP_CIPHER* cipher) {
  std::vector<std::uint8_t> record(timed_record_bytes);
  const std::array<std::uint8_t, 32> zeros{};
  const Owned<EVP_CIPHER_CTX> context(EVP_CIPHER_CTX_new());
  int size = 0;
  const auto seal = [&] {
    return EVP_EncryptInit_ex(context.get(), nullptr, nullptr, nullptr, zeros.data()) == 1 &&
           EVP_EncryptUpdate(context.get(), record.data(), &size, record.data(), timed_record_bytes) == 1 &&
           EVP_EncryptFinal_ex(context.get(), record.data(), &size) == 1;
  };
  const bool works = EVP_EncryptInit_ex(context.get(), cipher, nullptr, zeros.data(), nullptr) == 1 && seal();
  return works ? per_second(record.size(), time_each(seal)) : 0;
}

// Both sides present the same self-signed P-256 certificate.
Owned<SSL_CTX> make_trial_context() {
  const Owned<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  const Owned<X509> certificate(X509_new());
  Owned<SSL_CTX> context(SSL_CTX_new(TLS_method()));
  X509_NAME* const name = X509_get_subject_name(certificate.get());
  const bool is_made =
      key != nullptr && context != nullptr &&
      X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, to_bytes("trial").data(), 5, -1, 0) == 1 &&
      X509_set_issuer_name(certificate.get(), name) == 1 && X509_set_pubkey(certificate.get(), key.get()) == 1 &&
      X509_gmtime_adj(X509_getm_notBefore(certificate.get()), -60) != nullptr &&
      X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 3600) != nullptr &&
      X509_sign(certificate.get(), key.get(), EVP_sha256()) != 0 &&
      SSL_CTX_use_cert_and_key(context.get(), certificate.get(), key.get(), nullptr, 1) == 1 &&
      X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), certificate.get()) == 1 &&
      SSL_CTX_set1_groups_list(context.get(), "X25519") == 1 && SSL_CTX_set_num_tickets(context.get(), 0) == 1;
  if (!is_made) {
    return nullptr;
  }
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  return context;
}

// The time that the server side spends. Nothing if the handshake fails.
std::optional<Duration> time_one_handshake(SSL_CTX& context) {
  const Owned<SSL> client(SSL_new(&context));
  const Owned<SSL> server(SSL_new(&context));
  BIO* clients_end = nullptr;
  BIO* servers_end = nullptr;
  if (client == nullptr || server == nullptr || BIO_new_bio_pair(&clients_end, 0, &servers_end, 0) != 1) {
    return std::nullopt;
  }
  SSL_set_bio(client.get(), clients_end, clients_end);
  SSL_set_bio(server.get(), servers_end, servers_end);
  Duration spent{};
  for (int flight = 0; flight < 2; ++flight) {
    SSL_connect(client.get());
    const RunTime began = kernel::run_time();
    SSL_accept(server.get());
    spent += kernel::run_time() - began;
  }
  return SSL_is_init_finished(server.get()) == 1 ? std::optional(spent) : std::nullopt;
}

// The fastest of several, since the first also has to load the algorithms.
std::optional<Duration> time_handshakes() {
  const Owned<SSL_CTX> context = make_trial_context();
  std::optional<Duration> best = context == nullptr ? std::nullopt : time_one_handshake(*context);
  time_each([&] {
    best = best ? std::min(best, time_one_handshake(*context)) : best;
    return best.has_value();
  });
  return best;
}

}  // namespace

void check_cryptography(bool has_entropy, Report& report) {
  const std::uint64_t aes = time_cipher(EVP_aes_128_gcm());
  const std::uint64_t chacha = time_cipher(EVP_chacha20_poly1305());
  say("Ciphers", fmt::format("AES-128-GCM {}, ChaCha20-Poly1305 {}", to_rate_text(aes), to_rate_text(chacha)));
  Json json;
  json["aes_128_gcm_bytes_per_s"] = aes;
  json["chacha20_poly1305_bytes_per_s"] = chacha;
  if (const std::optional<Duration> handshake = has_entropy ? time_handshakes() : std::nullopt) {
    const std::int64_t rate = std::chrono::seconds{1} / std::max(*handshake, Duration{1});
    say("TLS", fmt::format("a mutual handshake takes {}: {} a second on each CPU", to_time_text(*handshake), rate));
    json["handshake_us"] = to_us(*handshake);
    if (rate < 100) {
      report.cautions.emplace_back("handshakes are very slow, as on an emulated CPU; turn hardware virtualisation on");
    }
  } else if (has_entropy) {
    report.obstacles.push_back("a TLS handshake fails: " + tls::take_error());
  }
  report.json["cryptography"] = std::move(json);
}

}  // namespace ternmq::unikernel::diagnosis
