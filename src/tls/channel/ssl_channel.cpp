#include "tls/channel/ssl_channel.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "base/text.hpp"
#include "tls/auth/identity.hpp"
#include "tls/auth/trust.hpp"
#include "tls/channel/record_layer.hpp"

namespace ternmq::tls {
namespace {

std::string_view explain_certificate(int error) {
  switch (error) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return "has expired";
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return "is not valid yet";
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
      return "is not from a known authority, or lacks an intermediate";
    case X509_V_ERR_INVALID_PURPOSE:
      return "is not meant for clients";
    default:
      return "is not acceptable";
  }
}

std::string explain_old_version(const SSL& ssl, config::Dialect dialect) {
  if (SSL_client_version(&ssl) < TLS1_2_VERSION) {
    return "the client's TLS version is too old: it has only TLS 1.1 or less, and no setting admits less than 1.2; "
           "update it, or put a TLS proxy before the broker";
  }
  return fmt::format("the client's TLS version is too old for this listener; to admit TLS 1.2, set {}",
                     dialect == config::Dialect::ternmq ? "allow_tls12 = true" : "tls_version tlsv1.2");
}

std::string explain_server_certificate(long error, config::Dialect dialect) {
  std::string text = fmt::format("its certificate is refused: {}", X509_verify_cert_error_string(error));
  if (error == X509_V_ERR_IP_ADDRESS_MISMATCH || error == X509_V_ERR_HOSTNAME_MISMATCH) {
    text += fmt::format(
        " (an IP address counts only as a subject alternative name, not as the common name; issue it again "
        "with the name or address that the bridge connects to, or skip this check with {})",
        dialect == config::Dialect::ternmq ? "verify_name = false" : "bridge_insecure true");
  }
  return text;
}

std::string explain_library_error(const SSL& ssl, config::Dialect dialect) {
  // Newer versions of OpenSSL report their provider's error first.
  const int last_reason = ERR_GET_REASON(ERR_peek_last_error());
  const int reason = last_reason == SSL_R_BAD_SIGNATURE ? last_reason : ERR_GET_REASON(ERR_peek_error());
  const std::string original = take_error();
  switch (reason) {
    case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
      return "the client sent no certificate";
    case SSL_R_UNSUPPORTED_PROTOCOL:
    case SSL_R_VERSION_TOO_LOW:
      return explain_old_version(ssl, dialect);
    case SSL_R_BAD_SIGNATURE:
      return "bad signature: the client does not have the key of its certificate";
    case SSL_R_NO_SHARED_CIPHER:
      return "the client offers no cipher that this listener and its key can use";
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
      return "the client does not trust the authority of the server's certificate";
    case SSL_R_HTTP_REQUEST:
      return "the client speaks HTTP to a TLS port";
    default:
      return reason > SSL_AD_REASON_OFFSET ? fmt::format("the client gave up: {}", original) : original;
  }
}

// Never freed, since a channel may outlive its SSL_CTX.
BIO_METHOD* bio_method = nullptr;

}  // namespace

struct SslChannel::Callbacks {
  static SslChannel& of(const SSL* ssl) { return *static_cast<SslChannel*>(SSL_get_app_data(ssl)); }
  static SslChannel& of(const X509_STORE_CTX* store) {
    return of(static_cast<SSL*>(X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx())));
  }

  // libssl reads no further than the record that it needs, so data behind Finished stays with the caller.
  static int read(BIO* bio, char* to, std::size_t wanted, std::size_t* got) {
    Bytes& in = static_cast<SslChannel*>(BIO_get_data(bio))->in_;
    BIO_clear_retry_flags(bio);
    *got = std::min(wanted, in.size());
    if (*got == 0) {
      BIO_set_retry_read(bio);
      return 0;
    }
    std::memcpy(to, in.data(), *got);
    in = in.subspan(*got);
    return 1;
  }

  static int write(BIO* bio, const char* from, std::size_t size, std::size_t* written) {
    static_cast<SslChannel*>(BIO_get_data(bio))->out_->append(to_bytes({from, size}));
    *written = size;
    return 1;
  }

  static long control(BIO* /*bio*/, int command, long /*number*/, void* /*pointer*/) {
    return command == BIO_CTRL_FLUSH ? 1 : 0;
  }

  static void make_bio_method() {
    bio_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "ternmq");
    TERNMQ_ASSERT(bio_method != nullptr);
    BIO_meth_set_read_ex(bio_method, read);
    BIO_meth_set_write_ex(bio_method, write);
    BIO_meth_set_ctrl(bio_method, control);
  }

  // The key log is libssl's only public way to give out traffic secrets. A line is "LABEL RANDOM SECRET".
  static void take_secret(const SSL* ssl, const char* line) {
    const std::string_view text = line;
    const bool is_client = text.starts_with("CLIENT_TRAFFIC_SECRET_0 ");
    if (is_client || text.starts_with("SERVER_TRAFFIC_SECRET_0 ")) {
      Secret& secret = is_client ? of(ssl).client_secret_ : of(ssl).server_secret_;
      if (OPENSSL_hexstr2buf_ex(secret.bytes.data(), secret.bytes.size(), &secret.size, line + text.rfind(' ') + 1,
                                0) != 1) {
        secret.size = 0;
      }
    }
  }

  static void count_record(int writing, int /*version*/, int type, const void* /*data*/, std::size_t /*size*/, SSL* ssl,
                           void* /*context*/) {
    if (writing != 0 && type == SSL3_RT_HEADER && of(ssl).server_secret_.size != 0) {
      ++of(ssl).records_under_server_secret_;
    }
  }

  static int verify_chain(X509_STORE_CTX* store, void* /*context*/) {
    return of(store).server_->verified_chains.verify(*store);
  }

  static int note_refusal(int passed, X509_STORE_CTX* store) {
    if (passed == 0) {
      const X509* const certificate = X509_STORE_CTX_get_current_cert(store);
      const int error = X509_STORE_CTX_get_error(store);
      of(store).refusal_ = fmt::format(
          "the certificate of {} {} ({})",
          quote(certificate != nullptr ? identity_of(*certificate, config::IdentityFrom::subject, of(store).dialect_)
                                       : ""),
          explain_certificate(error), X509_verify_cert_error_string(error));
    }
    return passed;
  }

  // These two return the key's size, or 0 if there is none.
  static unsigned find_psk(SSL* ssl, const char* identity, std::uint8_t* key, unsigned key_room) {
    const config::PreSharedKeys& keys = of(ssl).server_->pre_shared_keys;
    const std::string_view name = identity != nullptr ? identity : "";
    const auto found = keys.find(name);
    if (found == keys.end() || found->second.size() > key_room) {
      of(ssl).refusal_ = fmt::format("there is no pre-shared key for {}", quote(name));
      return 0;
    }
    of(ssl).psk_ = std::make_unique<const config::PreSharedKeys::value_type>(*found);
    std::ranges::copy(found->second, key);
    return static_cast<unsigned>(found->second.size());
  }

  static unsigned offer_psk(SSL* ssl, const char* /*hint*/, char* identity, unsigned identity_room, std::uint8_t* key,
                            unsigned key_room) {
    const auto& [name, bytes] = *of(ssl).psk_;
    if (name.size() >= identity_room || bytes.size() > key_room) {
      return 0;
    }
    *std::ranges::copy(name, identity).out = '\0';
    std::ranges::copy(bytes, key);
    return static_cast<unsigned>(bytes.size());
  }

  static int set_ticket_key(SSL* ssl, std::uint8_t* name, std::uint8_t* iv, EVP_CIPHER_CTX* cipher, EVP_MAC_CTX* mac,
                            int seals) {
    const TicketKeys& keys = of(ssl).server_->ticket_keys;
    return seals != 0 ? keys.start_sealing(name, iv, *cipher, *mac) : keys.start_opening(name, iv, *cipher, *mac);
  }

  static int fill_ticket(SSL* ssl, void* /*context*/) {
    if (SSL_session_reused(ssl) != 0) {
      return 1;
    }
    return write_ticket_data(*SSL_get_session(ssl), of(ssl).ticket_data()) ? 1 : 0;
  }

  static SSL_TICKET_RETURN check_ticket(SSL* ssl, SSL_SESSION* session, const unsigned char* /*name*/,
                                        std::size_t /*name_size*/, SSL_TICKET_STATUS status, void* /*context*/) {
    const bool is_authentic = status == SSL_TICKET_SUCCESS || status == SSL_TICKET_SUCCESS_RENEW;
    const std::optional<TicketData> ticket_data = is_authentic ? read_ticket_data(*session) : std::nullopt;
    return ticket_data && of(ssl).may_resume(*ticket_data) ? SSL_TICKET_RETURN_USE_RENEW
                                                           : SSL_TICKET_RETURN_IGNORE_RENEW;
  }
};

void SslChannel::prepare(SSL_CTX& context) {
  SSL_CTX_set_keylog_callback(&context, Callbacks::take_secret);
  SSL_CTX_set_msg_callback(&context, Callbacks::count_record);
  SSL_CTX_set_verify(&context, SSL_CTX_get_verify_mode(&context), Callbacks::note_refusal);
  SSL_CTX_set_cert_verify_callback(&context, Callbacks::verify_chain, nullptr);
  SSL_CTX_set_tlsext_ticket_key_evp_cb(&context, Callbacks::set_ticket_key);
  SSL_CTX_set_session_ticket_cb(&context, Callbacks::fill_ticket, Callbacks::check_ticket, nullptr);
}

// Without tickets, each handshake names its key, which may have been removed since the last one.
void SslChannel::prepare_for_pre_shared_keys(SSL_CTX& context) {
  SSL_CTX_set_psk_server_callback(&context, Callbacks::find_psk);
  SSL_CTX_set_options(&context, SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(&context, 0);
}

std::unique_ptr<SslChannel> SslChannel::create(SSL_CTX& context, WallTime now, ListenerIndex listener,
                                               config::IdentityFrom identity_from, config::Dialect dialect) {
  static CRYPTO_ONCE once = CRYPTO_ONCE_STATIC_INIT;
  CRYPTO_THREAD_run_once(&once, Callbacks::make_bio_method);
  auto channel = std::make_unique<SslChannel>();
  channel->ssl_.reset(SSL_new(&context));
  SSL* const ssl = channel->ssl_.get();
  BIO* const bio = ssl != nullptr ? BIO_new(bio_method) : nullptr;
  if (bio == nullptr) {
    return nullptr;
  }
  BIO_set_data(bio, channel.get());
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl, bio, bio);
  SSL_set_app_data(ssl, channel.get());
  SSL_set_accept_state(ssl);
  X509_VERIFY_PARAM_set_time(SSL_get0_param(ssl), now.time_since_epoch().count());
  channel->now_ = now;
  channel->listener_ = listener;
  channel->identity_from_ = identity_from;
  channel->dialect_ = dialect;
  return channel;
}

bool SslChannel::become_client(const std::string& host, const config::Bridge& bridge) {
  SSL* const ssl = ssl_.get();
  SSL_set_connect_state(ssl);
  has_read_ = true;
  if (auto key = config::parse_psk(bridge.psk.content)) {
    psk_ = std::make_unique<const config::PreSharedKeys::value_type>(bridge.psk_identity, std::move(*key));
    SSL_set_psk_client_callback(ssl, Callbacks::offer_psk);
  }
  const std::string protocols = static_cast<char>(bridge.alpn.size()) + bridge.alpn;
  const Bytes alpn = to_bytes(protocols);
  return (!bridge.verify_name || SSL_set1_host(ssl, host.c_str()) == 1) &&
         (parse_address(host) || SSL_set_tlsext_host_name(ssl, host.c_str()) == 1) &&
         (bridge.alpn.empty() || SSL_set_alpn_protos(ssl, alpn.data(), static_cast<unsigned>(alpn.size())) == 0);
}

void SslChannel::lend(Bytes in, Buffer& out) {
  ERR_clear_error();
  in_ = in;
  out_ = &out;
}

TlsProgress SslChannel::progress_after(int result, std::size_t offered) {
  TlsProgress progress{.consumed = offered - in_.size()};
  const int error = SSL_get_error(ssl_.get(), result);
  if (error == SSL_ERROR_ZERO_RETURN) {
    progress.status = TlsProgress::Status::closed;
  } else if (error != SSL_ERROR_WANT_READ) {
    has_failed_ = true;
    progress.status = TlsProgress::Status::failed;
    progress.failure = is_client() ? take_error() : explain_library_error(*ssl_, dialect_);
    if (const long verdict = SSL_get_verify_result(ssl_.get()); is_client() && verdict != X509_V_OK) {
      progress.failure = explain_server_certificate(verdict, dialect_);
    }
    if (psk_ != nullptr && !is_client() && SSL_is_init_finished(ssl_.get()) == 0) {
      progress.failure =
          fmt::format("the pre-shared key of {} does not match ({})", quote(psk_->first), progress.failure);
    } else if (!refusal_.empty() && psk_ == nullptr) {
      progress.failure = refusal_;
    }
  }
  return progress;
}

TlsProgress SslChannel::advance_handshake(Bytes wire, Buffer& reply, const Server* server) {
  constexpr std::uint8_t mqtt_connect = 0x10;
  if (!wire.empty() && !std::exchange(has_read_, true) && wire.front() == mqtt_connect) {
    return {.status = TlsProgress::Status::failed, .failure = "the client speaks plain MQTT to a TLS port"};
  }
  lend(wire, reply);
  server_ = server;
  const int result = SSL_do_handshake(ssl_.get());
  server_ = nullptr;
  if (result == 1) {
    return {.status = TlsProgress::Status::established, .consumed = wire.size() - in_.size()};
  }
  return progress_after(result, wire.size());
}

// The ticket may be from earlier settings. A client that is not let resume can still show a newer certificate.
bool SslChannel::may_resume(const TicketData& client) const {
  const bool needs_certificate = (SSL_get_verify_mode(ssl_.get()) & SSL_VERIFY_PEER) != 0;
  if (now_ >= client.end || client.serial.empty() == needs_certificate) {
    return false;
  }
  return !needs_certificate ||
         (client.identity_from == identity_from_ &&
          std::ranges::binary_search(server_->trust.anchors, client.chain_digests.anchor) &&
          !client.chain_digests.is_on(server_->trust.revoked, digest_of(to_bytes(client.serial))));
}

TicketData SslChannel::ticket_data() const {
  if (std::optional<TicketData> written = read_ticket_data(*SSL_get_session(ssl_.get()))) {
    return std::move(*written);
  }
  TicketData ticket_data{.end = now_ + std::chrono::seconds(INT32_MAX), .identity_from = identity_from_};
  const STACK_OF(X509)* const chain = SSL_get0_verified_chain(ssl_.get());
  for (int i = 0; i < sk_X509_num(chain); ++i) {
    ticket_data.end = std::min(ticket_data.end, time_of(*X509_get0_notAfter(sk_X509_value(chain, i))));
  }
  if (const X509* const certificate = sk_X509_value(chain, 0)) {
    ticket_data.serial = serial_of(*certificate);
    ticket_data.chain_digests = chain_digests_of(*chain);
    ticket_data.identity = identity_of(*certificate, identity_from_, dialect_);
    ticket_data.units = subject_values(*certificate, NID_organizationalUnitName);
  }
  return ticket_data;
}

TlsPeer SslChannel::peer() const {
  std::string suite = fmt::format("{} {}", SSL_get_version(ssl_.get()), SSL_get_cipher_name(ssl_.get()));
  if (psk_ != nullptr) {
    return {
        .identity = psk_->first, .suite = std::move(suite), .pre_shared_key = psk_digest_of(psk_->first, psk_->second)};
  }
  TicketData client = ticket_data();
  return {.identity = std::move(client.identity),
          .units = std::move(client.units),
          .suite = std::move(suite),
          .resumed = SSL_session_reused(ssl_.get()) != 0,
          .serial = std::move(client.serial),
          .chain_digests = std::move(client.chain_digests),
          .end = client.end};
}

std::unique_ptr<Channel> SslChannel::hand_over(Aead& aead) const {
  const unsigned suite = SSL_CIPHER_get_protocol_id(SSL_get_current_cipher(ssl_.get())) - 0x1301U;
  const unsigned fragment_code = SSL_SESSION_get_max_fragment_length(SSL_get_session(ssl_.get()));
  const bool is_limited =
      fragment_code >= TLSEXT_max_fragment_length_512 && fragment_code <= TLSEXT_max_fragment_length_4096;
  const RecordSetup setup{
      .suite = static_cast<Suite>(suite),
      .receive_secret = Bytes(client_secret_.bytes).first(client_secret_.size),
      .send_secret = Bytes(server_secret_.bytes).first(server_secret_.size),
      .records_sent = records_under_server_secret_,
      .fragment_bytes = is_limited ? static_cast<std::uint16_t>(256U << fragment_code) : fragment_bytes_max,
  };
  return SSL_has_pending(ssl_.get()) == 0 ? RecordLayer::create(aead, setup) : nullptr;
}

TlsProgress SslChannel::open(Aead& /*aead*/, Bytes wire, Buffer& plaintext, Buffer& reply) {
  lend(wire, reply);
  for (;;) {
    const int got = SSL_read(ssl_.get(), plaintext.extend(fragment_bytes_max), fragment_bytes_max);
    plaintext.drop_back(static_cast<std::size_t>(fragment_bytes_max - std::max(got, 0)));
    if (got <= 0) {
      return progress_after(got, wire.size());
    }
  }
}

bool SslChannel::seal(Aead& /*aead*/, Bytes plaintext, Buffer& wire) {
  lend({}, wire);
  std::size_t written = 0;
  return !has_failed_ && SSL_write_ex(ssl_.get(), plaintext.data(), plaintext.size(), &written) == 1;
}

void SslChannel::seal_close_notify(Aead& /*aead*/, Buffer& wire) {
  if (!has_failed_ && SSL_is_init_finished(ssl_.get()) != 0) {
    lend({}, wire);
    SSL_shutdown(ssl_.get());
  }
}

}  // namespace ternmq::tls
