#include "tls/openssl_setup.hpp"

#include <openssl/rand.h>

#include "config/blob/blob_body.hpp"
#include "tls/crypto/blob_crypto.hpp"
#include "tls/crypto/cipher.hpp"

namespace ternmq::tls {
namespace {

constexpr std::size_t nonce_bytes = 12;

std::uint8_t* at(std::string& text, std::size_t offset) { return reinterpret_cast<std::uint8_t*>(&text[offset]); }

// `box` is a nonce, a tag and the text, which is encrypted or decrypted in place with AES-256-GCM.
bool transform(const config::Config& config, std::string& box, bool encrypts) {
  const auto key = OpensslBlobCrypto().sha256(to_bytes("ternmq sealing key 1\n" + config::write_sealing_body(config)));
  const Owned<EVP_CIPHER_CTX> context(EVP_CIPHER_CTX_new());
  std::uint8_t* const text = at(box, nonce_bytes + tag_bytes);
  const auto size = static_cast<int>(box.size() - nonce_bytes - tag_bytes);
  const auto pass_tag = [&](int how) {
    return EVP_CIPHER_CTX_ctrl(context.get(), how, tag_bytes, at(box, nonce_bytes));
  };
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

std::expected<SharedSetup, std::string> OpensslSetup::make(config::Config config, LogSink& log) {
  config::Report report;
  SharedSetup setup = std::make_shared<OpensslSetup>(std::move(config), report);
  if (auto failure = config::conclude(report, log)) {
    return std::unexpected(std::move(*failure));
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
