#include "tls/openssl_setup.hpp"

#include <openssl/rand.h>

#include "config/blob_body.hpp"
#include "tls/blob_crypto.hpp"

namespace ternmq::tls {
namespace {

constexpr std::size_t nonce_bytes = 12;
constexpr std::size_t tag_bytes = 16;

std::uint8_t* at(std::string& text, std::size_t offset) { return reinterpret_cast<std::uint8_t*>(&text[offset]); }

// `box` is a nonce, a tag and the text, which is encrypted or decrypted in place with AES-256-GCM.
bool transform(config::Config config, std::string& box, bool encrypts) {
  config.limits = {};  // They are fitted to the machine, so they change with its size.
  config.log = {};
  config.server = {};
  const auto key = OpensslBlobCrypto().sha256(to_bytes("ternmq sealing key 1\n" + config::write_body(config)));
  const Owned<EVP_CIPHER_CTX> context(EVP_CIPHER_CTX_new());
  std::uint8_t* const text = at(box, nonce_bytes + tag_bytes);
  const auto size = static_cast<int>(box.size() - nonce_bytes - tag_bytes);
  const auto pass_tag = [&](int how) { return EVP_CIPHER_CTX_ctrl(context.get(), how, tag_bytes, at(box, nonce_bytes)); };
  int written = 0;
  const bool is_done =
      key && context != nullptr &&
      EVP_CipherInit_ex(context.get(), EVP_aes_256_gcm(), nullptr, key->data(), at(box, 0), encrypts ? 1 : 0) == 1 &&
      EVP_CipherUpdate(context.get(), text, &written, text, size) == 1 &&
      (encrypts || pass_tag(EVP_CTRL_AEAD_SET_TAG) == 1) && EVP_CipherFinal_ex(context.get(), text, &written) == 1 &&
      (!encrypts || pass_tag(EVP_CTRL_AEAD_GET_TAG) == 1);
  ERR_clear_error();
  return is_done;
}

}  // namespace

std::expected<SharedSetup, std::string> OpensslSetup::make(config::Config config, config::Report report, LogSink& log) {
  const auto in_words = [](const config::Diagnostic& it) {
    return fmt::format("{}: {}; fix: {}", to_string(it.where), it.what, it.fix);
  };
  const SharedSetup setup = report.errors.empty() ? std::make_shared<OpensslSetup>(std::move(config), report) : nullptr;
  if (!report.errors.empty()) {
    const std::size_t more = report.errors.size() - 1;
    return std::unexpected(in_words(report.errors.front()) + (more == 0 ? "" : fmt::format(" ({} more errors)", more)));
  }
  for (const config::Diagnostic& warning : report.warnings) {
    log.print(LogLevel::warning, "{}", in_words(warning));
  }
  return setup;
}

std::string OpensslSetup::seal(std::string_view secret) const {
  std::string box = std::string(nonce_bytes + tag_bytes, '\0').append(secret);
  TERNMQ_ASSERT(RAND_bytes(at(box, 0), nonce_bytes) == 1 && transform(config_, box, true));
  return box;
}

std::optional<std::string> OpensslSetup::unseal(std::string_view sealed) const {
  std::string box(sealed);
  if (box.size() < nonce_bytes + tag_bytes || !transform(config_, box, false)) {
    return std::nullopt;
  }
  return box.substr(nonce_bytes + tag_bytes);
}

}  // namespace ternmq::tls
