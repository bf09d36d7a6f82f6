// What the broker needs of the program around it in order to be managed: configurations, the log and a restart.
#pragma once
#include <expected>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/log_ring.hpp"
#include "config/model/config.hpp"

namespace ternmq {

// Stands for a serial number, a name or a public key: the first 64 bits of its SHA-256.
using Digest = std::uint64_t;

// Whose word a listener takes. The lists are sorted.
struct Trust {
  std::vector<Digest> anchors;          // The keys of its authorities, and those that sign its tokens.
  std::vector<Digest> foreign_anchors;  // Of the authorities that neither ternmq-ctl nor the builder made.
  std::vector<Digest> revoked;          // For each certificate on a CRL, its issuer's name XOR its serial number.
  std::vector<Digest> crl_issuers;      // Their names. Empty if there is no CRL.
};

struct Expiry {
  std::string what;  // As in "the certificate of listener 8883".
  WallTime at;
};

// A configuration that has passed every check, with its keys loaded. It never changes, and all shards share it.
class Setup : Pinned {
 public:
  virtual ~Setup() = default;

  [[nodiscard]] virtual const config::Config& config() const = 0;
  [[nodiscard]] virtual const Trust& trust(std::size_t listener) const = 0;
  [[nodiscard]] virtual const std::vector<Expiry>& expiries() const = 0;

  // Encrypts under a key that only this very configuration yields, since storage must not see private keys.
  [[nodiscard]] virtual std::string seal(std::string_view secret) const = 0;
  [[nodiscard]] virtual std::optional<std::string> unseal(std::string_view sealed) const = 0;
};

using SharedSetup = std::shared_ptr<const Setup>;

// Only the first shard calls it, except where a call says otherwise. An error is for the operator.
class Supervisor : Pinned {
 public:
  virtual ~Supervisor() = default;

  // Of the machine's own files or image, as they were at the start.
  [[nodiscard]] virtual SharedSetup first_setup() = 0;

  // Has the files read again. The first shard is woken when `take_reloaded` has the outcome, as it is after SIGHUP.
  virtual void ask_to_reload() = 0;
  [[nodiscard]] virtual std::optional<std::expected<config::Config, std::string>> take_reloaded() = 0;

  // Opens a packed configuration, and completes it with what belongs to the machine.
  [[nodiscard]] virtual std::expected<config::Config, std::string> unpack(Bytes packed, const config::Config& own) = 0;
  [[nodiscard]] virtual std::expected<SharedSetup, std::string> prepare(config::Config config) = 0;
  // Whether the next start can follow a stored configuration that has other listeners or another address.
  [[nodiscard]] virtual bool can_start_with_stored() const = 0;

  virtual void configure_log(const config::Logging& settings) = 0;
  // As `LogRing::latest`.
  [[nodiscard]] virtual std::vector<LogLine> recent_log(std::uint64_t after, std::size_t count) = 0;

  // Each shard says once that it has loaded its part of the store, and logs clients in.
  virtual void on_shard_open() {}

  // Any shard may ask.
  [[nodiscard]] virtual std::uint64_t memory_bytes() = 0;
  virtual void restart() = 0;
};

}  // namespace ternmq
