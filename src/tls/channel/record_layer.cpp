#include "tls/channel/record_layer.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace ternmq::tls {

struct RecordLayer::Fault {
  std::uint8_t alert;
  std::string_view text;
};

namespace {

constexpr std::array<std::uint8_t, 4> key_update_header{SSL3_MT_KEY_UPDATE, 0, 0, 1};
// A KeyUpdate takes 27 bytes to send but microseconds to process. This many cost about as much as a handshake.
constexpr int key_updates_at_once_max = 64;
constexpr std::size_t record_overhead = tls_record::header_bytes + 1 + tag_bytes;

}  // namespace

template <Suite Which>
class RecordLayer::Sized final : public RecordLayer {
  TrafficKeys& receiving() override { return receiving_; }
  TrafficKeys& sending() override { return sending_; }

  SizedKeys<Which> receiving_;
  SizedKeys<Which> sending_;
};

std::unique_ptr<RecordLayer> RecordLayer::create(Aead& aead, const RecordSetup& setup) {
  static_assert(sizeof(Sized<Suite::aes_128_gcm>) <= 168, "its share of an idle connection's 600 bytes");
  std::unique_ptr<RecordLayer> records;
  if (setup.suite == Suite::aes_128_gcm) {
    records = std::make_unique<Sized<Suite::aes_128_gcm>>();
  } else if (setup.suite == Suite::aes_256_gcm) {
    records = std::make_unique<Sized<Suite::aes_256_gcm>>();
  } else if (setup.suite == Suite::chacha20_poly1305) {
    records = std::make_unique<Sized<Suite::chacha20_poly1305>>();
  }
  if (records == nullptr || !aead.install(records->receiving(), setup.receive_secret) ||
      !aead.install(records->sending(), setup.send_secret)) {
    return nullptr;
  }
  records->sending().sequence = setup.records_sent;
  records->fragment_bytes_ = setup.fragment_bytes;
  records->records_per_key_ = setup.records_per_key;
  return records;
}

TlsProgress RecordLayer::open(Aead& aead, Bytes wire, Buffer& plaintext, Buffer& reply) {
  static constexpr Fault not_encrypted{SSL_AD_UNEXPECTED_MESSAGE, "a TLS record is not encrypted"};
  static constexpr Fault too_long{SSL_AD_RECORD_OVERFLOW, "a TLS record is too long"};
  static constexpr Fault too_many{SSL_AD_UNEXPECTED_MESSAGE, "the client floods the broker with TLS KeyUpdates"};
  int key_updates = 0;
  TlsProgress progress;
  plaintext.reserve(wire.size());
  while (progress.status == TlsProgress::Status::open && wire.size() >= tls_record::header_bytes) {
    const std::size_t body_size = tls_record::body_size(wire);
    const Fault* fault = nullptr;
    if (wire[0] != tls_record::application_data) {
      fault = &not_encrypted;
    } else if (body_size > fragment_bytes_ + std::size_t{256}) {
      fault = &too_long;
    } else if (wire.size() < tls_record::header_bytes + body_size) {
      break;
    } else {
      const Bytes record = wire.first(tls_record::header_bytes + body_size);
      wire = wire.subspan(record.size());
      progress.consumed += record.size();
      fault = open_record(aead, record, plaintext, progress);
      if (fault == nullptr && receiving().sequence == 0 && ++key_updates > key_updates_at_once_max) [[unlikely]] {
        fault = &too_many;
      }
    }
    if (fault != nullptr) {
      seal_last_alert(aead, fault->alert, reply);
      progress.status = TlsProgress::Status::failed;
      progress.failure = fault->text;
    }
  }
  return progress;
}

const RecordLayer::Fault* RecordLayer::open_record(Aead& aead, Bytes record, Buffer& plaintext, TlsProgress& progress) {
  static constexpr Fault forged{SSL_AD_BAD_RECORD_MAC, "a TLS record is damaged or forged"};
  static constexpr Fault too_long{SSL_AD_RECORD_OVERFLOW, "a TLS record's plaintext is too long"};
  static constexpr Fault unexpected{SSL_AD_UNEXPECTED_MESSAGE, "a TLS record has an unexpected type"};
  static constexpr Fault bad_alert{SSL_AD_DECODE_ERROR, "a TLS alert is malformed"};
  if (record.size() < record_overhead) {
    return &forged;
  }
  const std::size_t inner_size = record.size() - tls_record::header_bytes - tag_bytes;
  std::uint8_t* const inner = plaintext.extend(inner_size);
  plaintext.drop_back(inner_size);  // Nothing counts as plaintext until it is known to be authentic data.
  if (!aead.open(receiving(), record, inner)) {
    return &forged;
  }
  std::size_t size = inner_size - 1;
  while (size > 0 && inner[size] == 0) {  // Padding.
    --size;
  }
  const std::uint8_t type = inner[size];
  if (inner_size > fragment_bytes_max + std::size_t{1} || size > fragment_bytes_) {
    return &too_long;
  }
  if (type == tls_record::handshake && size > 0) {
    return take_key_update(aead, {inner, size});
  }
  if (key_update_bytes_seen_ != 0 || (type != tls_record::application_data && type != tls_record::alert)) {
    return &unexpected;
  }
  if (type == tls_record::application_data) {
    plaintext.extend(size);
  } else if (size != 2) {
    return &bad_alert;
  } else if (inner[1] == SSL_AD_CLOSE_NOTIFY) {
    progress.status = TlsProgress::Status::closed;
  } else if (inner[1] != SSL_AD_USER_CANCELLED) {
    has_sent_last_alert_ = true;
    progress.status = TlsProgress::Status::failed;
    progress.failure = fmt::format("the client sent the TLS alert \"{}\"", SSL_alert_desc_string_long(inner[1]));
  }
  return nullptr;
}

// KeyUpdate is the only handshake message that a client may send unasked.
const RecordLayer::Fault* RecordLayer::take_key_update(Aead& aead, Bytes content) {
  static constexpr Fault unexpected{SSL_AD_UNEXPECTED_MESSAGE, "a TLS handshake message came after the handshake"};
  static constexpr Fault bad_request{SSL_AD_ILLEGAL_PARAMETER, "a TLS KeyUpdate is malformed"};
  static constexpr Fault failed{SSL_AD_INTERNAL_ERROR, "new TLS keys could not be derived"};
  for (; !content.empty() && key_update_bytes_seen_ < key_update_header.size(); content = content.subspan(1)) {
    if (content.front() != key_update_header[key_update_bytes_seen_++]) {
      return &unexpected;
    }
  }
  if (content.empty()) {
    return nullptr;
  }
  if (content.size() > 1) {  // A key change must end its record.
    return &unexpected;
  }
  if (content.front() > 1) {
    return &bad_request;
  }
  // Any number of requests is answered by one update, before our next data. So a flood of them queues nothing.
  owes_key_update_ = owes_key_update_ || content.front() == 1;
  asked_for_key_update_ = false;
  key_update_bytes_seen_ = 0;
  return aead.update(receiving()) ? nullptr : &failed;
}

bool RecordLayer::seal_record(Aead& aead, std::uint8_t type, Bytes content, Buffer& wire) {
  const std::size_t body_size = content.size() + 1 + tag_bytes;
  std::uint8_t* const record = wire.extend(tls_record::header_bytes + body_size);
  copy_bytes(record, tls_record::make_header(body_size));
  if (!aead.seal(sending(), content, type, record)) {
    wire.drop_back(tls_record::header_bytes + body_size);
    has_sent_last_alert_ = true;
    return false;
  }
  return true;
}

bool RecordLayer::renew_keys_if_due(Aead& aead, Buffer& wire) {
  const bool asks = receiving().sequence >= records_per_key_ && !asked_for_key_update_;
  if (!owes_key_update_ && !asks && sending().sequence < records_per_key_) [[likely]] {
    return true;
  }
  // A KeyUpdate that answers a request must not request another.
  const bool requests = asks && !owes_key_update_;
  asked_for_key_update_ = asked_for_key_update_ || requests;
  owes_key_update_ = false;
  const std::array<std::uint8_t, 5> message{SSL3_MT_KEY_UPDATE, 0, 0, 1, static_cast<std::uint8_t>(requests)};
  return seal_record(aead, tls_record::handshake, message, wire) && aead.update(sending());
}

bool RecordLayer::seal(Aead& aead, Bytes plaintext, Buffer& wire) {
  wire.reserve(plaintext.size() + (plaintext.size() / fragment_bytes_ + 1) * record_overhead);
  while (!plaintext.empty()) {
    const Bytes content = plaintext.first(std::min<std::size_t>(plaintext.size(), fragment_bytes_));
    if (has_sent_last_alert_ || !renew_keys_if_due(aead, wire) ||
        !seal_record(aead, tls_record::application_data, content, wire)) {
      return false;
    }
    plaintext = plaintext.subspan(content.size());
  }
  return true;
}

void RecordLayer::seal_last_alert(Aead& aead, std::uint8_t description, Buffer& wire) {
  if (!has_sent_last_alert_) {
    const std::uint8_t level = description == SSL_AD_CLOSE_NOTIFY ? SSL3_AL_WARNING : SSL3_AL_FATAL;
    seal_record(aead, tls_record::alert, std::array{level, description}, wire);
    has_sent_last_alert_ = true;
  }
}

void RecordLayer::seal_close_notify(Aead& aead, Buffer& wire) { seal_last_alert(aead, SSL_AD_CLOSE_NOTIFY, wire); }

void RecordLayer::release(Aead& aead) {
  aead.forget(receiving());
  aead.forget(sending());
}

}  // namespace ternmq::tls
