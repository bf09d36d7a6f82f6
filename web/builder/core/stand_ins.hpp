// Stubs for the playground's cryptography and supervisor. Every credential is accepted unchecked.
#pragma once
#include "base/text.hpp"
#include "platform/crypto.hpp"

extern "C" [[clang::import_module("page"), clang::import_name("fill_random")]] void fill_from_page(void* out,
                                                                                                   std::size_t bytes);

namespace ternmq::web {

// A client's first line replaces the TLS handshake: its certificate's OU, a slash, and its identity.
class TrustingCrypto final : public Crypto {
 public:
  void use_ticket_secrets(const TicketSecrets& /*secrets*/) override {}
  void use(SharedSetup /*setup*/) override {}
  void fill_random(MutableBytes out) override { fill_from_page(out.data(), out.size()); }
  std::optional<config::Fingerprint> sha256(Bytes /*bytes*/) override { return std::nullopt; }
  std::array<std::uint8_t, 20> sha1(Bytes /*bytes*/) override { return {}; }
  bool is_valid(const config::Signature& /*signature*/, Bytes /*message*/) override { return false; }
  bool password_matches(const config::PasswordHash& /*hash*/, Bytes /*password*/) override { return true; }
  std::optional<config::PasswordHash> hash_new_password(Bytes /*password*/) override { return std::nullopt; }
  std::expected<Claims, std::string> check_token(ListenerIndex /*listener*/, std::string_view token,
                                                 WallTime now) override {
    return Claims{std::string(token), now + std::chrono::days{1}};
  }

  std::unique_ptr<TlsChannel> accept(ListenerIndex /*listener*/, WallTime /*now*/) override {
    return std::make_unique<TlsChannel>();
  }
  std::unique_ptr<TlsChannel> connect(std::size_t /*bridge*/, const std::string& /*host*/, WallTime /*now*/) override {
    return nullptr;
  }
  TlsProgress advance_handshake(std::unique_ptr<TlsChannel>& /*channel*/, Bytes wire, Buffer& /*reply*/,
                                TlsPeer& peer) override {
    const std::string_view line = to_text(wire).substr(0, to_text(wire).find('\n'));
    peer = {.identity = std::string(line.substr(line.find('/') + 1)),
            .units = {std::string(line.substr(0, line.find('/')))},
            .suite = "simulated TLS"};
    return {TlsProgress::Status::established, line.size() + 1};
  }
  TlsProgress open(TlsChannel& /*channel*/, Bytes wire, Buffer& plaintext, Buffer& /*reply*/) override {
    plaintext.append(wire);
    return {.consumed = wire.size()};
  }
  bool seal(TlsChannel& /*channel*/, Bytes plaintext, Buffer& wire) override {
    wire.append(plaintext);
    return true;
  }
  void seal_close_notify(TlsChannel& /*channel*/, Buffer& /*wire*/) override {}
  void release(TlsChannel& /*channel*/) override {}
};

class TrustingSetup final : public Setup {
 public:
  explicit TrustingSetup(config::Config config) : config_(std::move(config)) {}

  [[nodiscard]] const config::Config& config() const override { return config_; }
  [[nodiscard]] const Trust& trust(std::size_t /*listener*/) const override { return trust_; }
  [[nodiscard]] const std::vector<Expiry>& expiries() const override { return expiries_; }
  [[nodiscard]] std::string seal(std::string_view /*secret*/) const override { return {}; }
  [[nodiscard]] std::optional<std::string> unseal(std::string_view /*sealed*/) const override { return std::nullopt; }

 private:
  config::Config config_;
  Trust trust_{.anchors = {ChainDigests{}.anchor}};
  std::vector<Expiry> expiries_;
};

class FixedSupervisor final : public Supervisor {
 public:
  explicit FixedSupervisor(config::Config config) : setup_(std::make_shared<TrustingSetup>(std::move(config))) {}

  SharedSetup first_setup() override { return setup_; }
  void ask_to_reload() override { wants_reload_ = true; }
  std::optional<std::expected<config::Config, std::string>> take_reloaded() override {
    return std::exchange(wants_reload_, false) ? std::optional(setup_->config()) : std::nullopt;
  }
  std::expected<config::Config, std::string> unpack(Bytes /*packed*/, const config::Config& /*own*/) override {
    return std::unexpected("the playground takes its configuration from the page");
  }
  std::expected<SharedSetup, std::string> prepare(config::Config /*config*/) override { return setup_; }
  [[nodiscard]] bool can_start_with_stored() const override { return false; }
  void configure_log(const config::Logging& /*settings*/) override {}
  std::vector<LogLine> recent_log(std::uint64_t /*after*/, std::size_t /*count*/) override { return {}; }
  std::uint64_t memory_bytes() override { return __builtin_wasm_memory_size(0) * 64 * kib; }
  void restart() override {}

 private:
  SharedSetup setup_;
  bool wants_reload_ = false;
};

}  // namespace ternmq::web
