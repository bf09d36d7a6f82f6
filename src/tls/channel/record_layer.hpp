// TLS 1.3's records after the handshake (RFC 8446, section 5), so that a connection needs no SSL object.
#pragma once
#include <array>
#include <cstdint>
#include <memory>

#include "tls/channel/channel.hpp"

namespace ternmq::tls {

inline constexpr std::uint16_t fragment_bytes_max = 16384;
// AES-GCM is safe for 2^24.5 full records under one key: RFC 8446, 5.5.
inline constexpr std::uint32_t default_records_per_key = 1U << 23;

struct RecordSetup {
  Suite suite = Suite::aes_128_gcm;
  Bytes receive_secret;
  Bytes send_secret;
  std::uint64_t records_sent = 0;  // Session tickets, which libssl sent under `send_secret`.
  std::uint16_t fragment_bytes = fragment_bytes_max;
  std::uint32_t records_per_key = default_records_per_key;
};

class RecordLayer : public Channel {
 public:
  // Null if the keys cannot be derived.
  static std::unique_ptr<RecordLayer> create(Aead& aead, const RecordSetup& setup);

  TlsProgress open(Aead& aead, Bytes wire, Buffer& plaintext, Buffer& reply) override;
  [[nodiscard]] bool seal(Aead& aead, Bytes plaintext, Buffer& wire) override;
  void seal_close_notify(Aead& aead, Buffer& wire) override;
  void release(Aead& aead) override;

 private:
  struct Fault;
  template <Suite>
  class Sized;

  virtual TrafficKeys& receiving() = 0;
  virtual TrafficKeys& sending() = 0;

  const Fault* open_record(Aead& aead, Bytes record, Buffer& plaintext, TlsProgress& progress);
  const Fault* take_key_update(Aead& aead, Bytes content);
  bool seal_record(Aead& aead, std::uint8_t type, Bytes content, Buffer& wire);
  bool renew_keys_if_due(Aead& aead, Buffer& wire);
  void seal_last_alert(Aead& aead, std::uint8_t description, Buffer& wire);

  std::uint32_t records_per_key_ = default_records_per_key;
  std::uint16_t fragment_bytes_ = fragment_bytes_max;
  std::uint8_t key_update_bytes_seen_ = 0;  // The message may be split over records.
  bool owes_key_update_ : 1 = false;
  bool asked_for_key_update_ : 1 = false;
  bool has_sent_last_alert_ : 1 = false;
};

}  // namespace ternmq::tls
