#include "tls/crypto/minimal_libctx.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "tls/crypto/implementation.hpp"
#include "tls/crypto/openssl.hpp"
#include "tls/crypto/p256_decoder.hpp"

namespace ternmq::tls {
namespace {

constexpr const char* provider_name = "ternmq";

// Written once. The default provider's algorithms run on its own context, so what they fetch comes from OpenSSL's
// default library context, as do their random numbers.
struct Lean {
  OSSL_PROVIDER* stock = nullptr;
  std::vector<OSSL_ALGORITHM> decoders;
  std::vector<OSSL_ALGORITHM> ciphers;
  std::array<OSSL_DISPATCH, 3> functions{};
  OSSL_LIB_CTX* library = nullptr;
};
Lean* lean = nullptr;

// For each certificate, OpenSSL 3.0 matches every decoder against every name of the key's type, and chains them.
void choose_decoders(const OSSL_DISPATCH* core) {
  for (OSSL_ALGORITHM decoder : algorithms_of(*lean->stock, OSSL_OP_DECODER)) {
    const std::string_view name = first_name(decoder);
    const bool cannot_sign = name == "DER" || name == "DH" || name == "DHX" || name == "X25519" || name == "X448";
    if (cannot_sign || !std::string_view(decoder.property_definition).contains("structure=SubjectPublicKeyInfo")) {
      continue;
    }
    if (name == "EC" || name == "SM2") {  // Both are tried for a P-256 key.
      decoder.implementation = with_p256_shortcut(decoder.implementation, *lean->stock, core);
    }
    lean->decoders.push_back(decoder);
  }
  lean->decoders.emplace_back();
}

// For each certificate, OpenSSL 3.0 also copies the list of every algorithm that was ever offered. Most are ciphers in
// modes that no TLS suite uses.
void choose_ciphers() {
  for (const OSSL_ALGORITHM& cipher : algorithms_of(*lean->stock, OSSL_OP_CIPHER)) {
    const std::string_view name = first_name(cipher);
    const auto has = [&](std::string_view part) { return name.contains(part); };
    if (std::ranges::none_of(std::array{"-192-", "ECB", "CFB", "OFB", "CTR", "CTS", "XTS", "OCB", "SIV", "WRAP"},
                             has)) {
      lean->ciphers.push_back(cipher);
    }
  }
  lean->ciphers.emplace_back();
}

const OSSL_ALGORITHM* query_operation(void* /*context*/, int operation, int* is_transient) {
  *is_transient = 0;
  if (operation == OSSL_OP_DECODER) {
    return lean->decoders.data();
  }
  return operation == OSSL_OP_CIPHER ? lean->ciphers.data() : algorithms_of(*lean->stock, operation).data();
}

int get_capabilities(void* /*context*/, const char* capability, OSSL_CALLBACK* deliver, void* recipient) {
  return OSSL_PROVIDER_get_capabilities(lean->stock, capability, deliver, recipient);
}

int start_provider(const OSSL_CORE_HANDLE* /*handle*/, const OSSL_DISPATCH* core, const OSSL_DISPATCH** out,
                   void** context) {
  lean->functions = {dispatch_entry(OSSL_FUNC_PROVIDER_QUERY_OPERATION, query_operation),
                     dispatch_entry(OSSL_FUNC_PROVIDER_GET_CAPABILITIES, get_capabilities), OSSL_DISPATCH{}};
  choose_decoders(core);
  choose_ciphers();
  *out = lean->functions.data();
  *context = OSSL_PROVIDER_get0_provider_ctx(lean->stock);
  return 1;
}

// Null unless the default provider is the only one, and the default properties admit it.
OSSL_PROVIDER* sole_default_provider() {
  const Owned<EVP_MD> digest(EVP_MD_fetch(nullptr, "SHA2-256", nullptr));
  const auto is_default = [](OSSL_PROVIDER* it, void* /*context*/) {
    return std::string_view(OSSL_PROVIDER_get0_name(it)) == "default" ? 1 : 0;
  };
  const bool is_sole = digest != nullptr && EVP_default_properties_is_fips_enabled(nullptr) == 0 &&
                       OSSL_PROVIDER_do_all(nullptr, is_default, nullptr) == 1;
  return is_sole ? const_cast<OSSL_PROVIDER*>(EVP_MD_get0_provider(digest.get())) : nullptr;
}

void make_library() {
  OPENSSL_init_ssl(0, nullptr);
  lean = new Lean{.stock = sole_default_provider()};
  Owned<OSSL_LIB_CTX> library(lean->stock != nullptr ? OSSL_LIB_CTX_new() : nullptr);
  if (library != nullptr && OSSL_PROVIDER_add_builtin(library.get(), provider_name, start_provider) == 1 &&
      OSSL_PROVIDER_load(library.get(), provider_name) != nullptr) {
    lean->library = library.release();
  }
  ERR_clear_error();
}

}  // namespace

OSSL_LIB_CTX* minimal_libctx() {
  static CRYPTO_ONCE once = CRYPTO_ONCE_STATIC_INIT;
  return CRYPTO_THREAD_run_once(&once, make_library) == 1 ? lean->library : nullptr;
}

}  // namespace ternmq::tls
