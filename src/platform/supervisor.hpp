// What the broker needs of the program around it in order to be managed: configurations, the log and a restart.
#pragma once
#include <expected>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/log_ring.hpp"
#include "config/model/config.hpp"

namespace ternmq {

// Identifies a serial number, a name or a public key: the first 64 bits of its SHA-256.
using Digest = std::uint64_t;

// What a listener trusts, and what is revoked. The lists are sorted.
struct Trust {
  std::vector<Digest> anchors;           // The keys of its CAs, and the keys that sign its tokens.
  std::vector<Digest> external_anchors;  // The keys of those CAs that neither ternmq-ctl nor the builder made.
  std::vector<Digest> revoked;           // For each certificate on a CRL, its issuer's name XOR its serial number.
  std::vector<Digest> crl_issuers;       // The names of the CRLs' issuers. Empty if there is no CRL.
  std::vector<Digest> pre_shared_keys;   // Each with its identity.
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

  // Encrypts with a key derived from this exact configuration, since storage must not see private keys.
  [[nodiscard]] virtual std::string seal(std::string_view secret) const = 0;
  [[nodiscard]] virtual std::optional<std::string> unseal(std::string_view sealed) const = 0;
};

using SharedSetup = std::shared_ptr<const Setup>;

// Only the first shard calls it, except where a call says otherwise. An error is for the operator.
class Supervisor : Pinned {
 public:
  virtual ~Supervisor() = default;

  // The configuration from the local files or the image, as read at start-up.
  [[nodiscard]] virtual SharedSetup first_setup() = 0;

  // Asks for the files to be read again, as SIGHUP does. The first shard is woken when `take_reloaded` has the result.
  virtual void ask_to_reload() = 0;
  [[nodiscard]] virtual std::optional<std::expected<config::Config, std::string>> take_reloaded() = 0;

  // Opens a packed configuration, and fills in the settings that are specific to this machine from `own`.
  [[nodiscard]] virtual std::expected<config::Config, std::string> unpack(Bytes packed, const config::Config& own) = 0;
  [[nodiscard]] virtual std::expected<SharedSetup, std::string> prepare(config::Config config) = 0;
  // Whether a restart can apply a stored configuration that changes the listeners or the network address.
  [[nodiscard]] virtual bool can_start_with_stored() const = 0;

  // Runs a slow job without blocking a shard, and then wakes the first shard, which has one job at a time. Only a job
  // may call `replace_file`.
  virtual void run_job(const std::function<void()>& job) { job(); }
  // A crash leaves the old content or the new.
  [[nodiscard]] virtual std::expected<void, std::string> replace_file(const std::string& /*path*/,
                                                                      std::string_view /*content*/) {
    return std::unexpected("this is part of a packed configuration; change its source, and pack or send it again");
  }

  virtual void configure_log(const config::Logging& settings) = 0;
  // As `LogRing::latest`.
  [[nodiscard]] virtual std::vector<LogLine> recent_log(std::uint64_t after, std::size_t count) = 0;

  // Each shard calls this once, when it has loaded its part of the store and accepts logins.
  virtual void on_shard_open() {}

  // Any shard may call this.
  [[nodiscard]] virtual std::uint64_t memory_bytes() = 0;
  virtual void restart() = 0;
};

}  // namespace ternmq
