#include "config/blob/packing.hpp"

#include <numeric>

#include "config/validate/strict_rules.hpp"

namespace ternmq::config {
namespace {

void rewrite_files(File& certificate, File& key, File& trusted, PemWriter& writer) {
  const auto joined = [](const auto& parts) { return std::accumulate(parts.begin(), parts.end(), std::string()); };
  if (certificate.given()) {
    certificate.content = joined(writer.certificates_in(certificate));
    key.content = writer.key_in(key);
  }
  if (trusted.given()) {
    std::vector<std::string> authorities = writer.certificates_in(trusted);
    std::ranges::sort(authorities);
    authorities.erase(std::unique(authorities.begin(), authorities.end()), authorities.end());
    trusted.content = joined(authorities);
  }
}

}  // namespace

void drop_unix_sockets(Config& config, Report& report) {
  std::erase_if(config.listeners, [&](const Listener& it) {
    if (!it.path.empty()) {
      report.warn(it.source, place_of(it) + " is left out: a unikernel has no Unix sockets",
                  "give its clients a listener with a port");
    }
    return !it.path.empty();
  });
}

void rewrite_pem(Config& config, PemWriter& writer) {
  for (Listener& listener : config.listeners) {
    if (listener.transport == Transport::tls) {
      rewrite_files(listener.certificate, listener.key, listener.client_ca, writer);
    }
  }
  for (Bridge& bridge : config.bridges) {
    rewrite_files(bridge.certificate, bridge.key, bridge.ca, writer);
  }
}

}  // namespace ternmq::config
