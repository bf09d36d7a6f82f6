// A Setup on OpenSSL.
#pragma once
#include "platform/supervisor.hpp"
#include "tls/channel/contexts.hpp"

namespace ternmq::tls {

class OpensslSetup final : public Setup {
 public:
  // Usable only if this adds no error to the report.
  OpensslSetup(config::Config config, config::Report& report)
      : config_(std::move(config)), contexts_(config_, report) {}

  // Logs the warnings.
  [[nodiscard]] static std::expected<SharedSetup, std::string> make(config::Config config, LogSink& log);

  [[nodiscard]] static const Contexts& contexts_of(const Setup& setup) {
    return static_cast<const OpensslSetup&>(setup).contexts_;
  }
  [[nodiscard]] const config::Config& config() const override { return config_; }
  [[nodiscard]] const Trust& trust(std::size_t listener) const override { return contexts_.trust(listener); }
  [[nodiscard]] const std::vector<Expiry>& expiries() const override { return contexts_.expiries(); }
  [[nodiscard]] std::string seal(std::string_view secret) const override;
  [[nodiscard]] std::optional<std::string> unseal(std::string_view sealed) const override;

 private:
  config::Config config_;
  Contexts contexts_;
};

}  // namespace ternmq::tls
