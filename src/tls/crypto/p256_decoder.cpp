#include "tls/crypto/p256_decoder.hpp"

#include <openssl/core_names.h>
#include <openssl/core_object.h>

#include <algorithm>
#include <array>

#include "base/bytes.hpp"
#include "tls/crypto/implementation.hpp"
#include "tls/crypto/openssl.hpp"

namespace ternmq::tls {
namespace {

// A SubjectPublicKeyInfo up to its point: id-ecPublicKey, the named curve P-256, and a string of 65 whole bytes.
constexpr std::array<std::uint8_t, 26> p256_header{0x30, 0x59, 0x30, 0x13, 0x06, 0x07, 0x2a, 0x86, 0x48,
                                                   0xce, 0x3d, 0x02, 0x01, 0x06, 0x08, 0x2a, 0x86, 0x48,
                                                   0xce, 0x3d, 0x03, 0x01, 0x07, 0x03, 0x42, 0x00};
constexpr std::size_t point_bytes = 65;

// Written once, before any handshake.
struct {
  OSSL_FUNC_BIO_read_ex_fn* read;
  OSSL_FUNC_BIO_ctrl_fn* control;
  OSSL_FUNC_keymgmt_dup_fn* copy_key;
  OSSL_FUNC_keymgmt_set_params_fn* set_key;
  OSSL_FUNC_keymgmt_free_fn* free_key;
  void* curve;  // A key with no point.
} stock;

struct Wrapped {
  OSSL_FUNC_decoder_decode_fn* decode;
  std::array<OSSL_DISPATCH, 16> functions;
};
std::array<Wrapped, 2> wrapped;
std::size_t wrapped_count = 0;

// Null unless the input is exactly such a key. OpenSSL reads the point, and refuses one that is off the curve.
void* read_p256_key(OSSL_CORE_BIO* in) {
  std::array<std::uint8_t, p256_header.size() + point_bytes + 1> der{};
  std::size_t size = 0;
  if (stock.read(in, der.data(), der.size(), &size) != 1 || size != der.size() - 1 ||
      !std::ranges::equal(Bytes(der).first(p256_header.size()), p256_header) ||
      der[p256_header.size()] != POINT_CONVERSION_UNCOMPRESSED) {
    return nullptr;
  }
  const std::array point{
      octets(OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY, Bytes(der).subspan(p256_header.size(), point_bytes)),
      end_of_parameters};
  void* const key = stock.copy_key(stock.curve, OSSL_KEYMGMT_SELECT_ALL_PARAMETERS);
  if (key != nullptr && stock.set_key(key, point.data()) != 1) {
    stock.free_key(key);
    return nullptr;
  }
  return key;
}

template <std::size_t Which>
int decode(void* context, OSSL_CORE_BIO* in, int selection, OSSL_CALLBACK* deliver, void* recipient,
           OSSL_PASSPHRASE_CALLBACK* ask_passphrase, void* asked) {
  const long start = stock.control(in, BIO_C_FILE_TELL, 0, nullptr);
  void* key = read_p256_key(in);
  if (key == nullptr) {
    stock.control(in, BIO_C_FILE_SEEK, start, nullptr);
    return wrapped[Which].decode(context, in, selection, deliver, recipient, ask_passphrase, asked);
  }
  int kind = OSSL_OBJECT_PKEY;
  const std::array object{
      OSSL_PARAM_construct_int(OSSL_OBJECT_PARAM_TYPE, &kind),
      OSSL_PARAM_construct_utf8_string(OSSL_OBJECT_PARAM_DATA_TYPE, const_cast<char*>("EC"), 0),
      OSSL_PARAM_construct_octet_string(OSSL_OBJECT_PARAM_REFERENCE, static_cast<void*>(&key), sizeof(key)),
      end_of_parameters};
  const int result = deliver(object.data(), recipient);
  stock.free_key(key);  // Null if the recipient took it.
  return result;
}

bool make_curve(const OSSL_PROVIDER& provider) {
  const OSSL_DISPATCH* const keys = find_implementation(provider, OSSL_OP_KEYMGMT, "EC");
  OSSL_FUNC_keymgmt_new_fn* new_key = nullptr;
  OSSL_FUNC_keymgmt_import_fn* import = nullptr;
  if (!find_function(keys, OSSL_FUNC_KEYMGMT_NEW, new_key) || !find_function(keys, OSSL_FUNC_KEYMGMT_IMPORT, import) ||
      !find_function(keys, OSSL_FUNC_KEYMGMT_DUP, stock.copy_key) ||
      !find_function(keys, OSSL_FUNC_KEYMGMT_SET_PARAMS, stock.set_key) ||
      !find_function(keys, OSSL_FUNC_KEYMGMT_FREE, stock.free_key)) {
    return false;
  }
  const std::array name{OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, const_cast<char*>("P-256"), 0),
                        end_of_parameters};
  stock.curve = new_key(OSSL_PROVIDER_get0_provider_ctx(&provider));
  return stock.curve != nullptr && import(stock.curve, OSSL_KEYMGMT_SELECT_ALL_PARAMETERS, name.data()) == 1;
}

}  // namespace

const OSSL_DISPATCH* with_p256_shortcut(const OSSL_DISPATCH* decoder, const OSSL_PROVIDER& provider,
                                        const OSSL_DISPATCH* core) {
  if (wrapped_count == wrapped.size() || !find_function(core, OSSL_FUNC_BIO_READ_EX, stock.read) ||
      !find_function(core, OSSL_FUNC_BIO_CTRL, stock.control) ||
      !find_function(decoder, OSSL_FUNC_DECODER_DECODE, wrapped[wrapped_count].decode) ||
      (wrapped_count == 0 && !make_curve(provider))) {
    return decoder;
  }
  const auto shortcut = wrapped_count == 0 ? decode<0> : decode<1>;
  auto& functions = wrapped[wrapped_count++].functions;
  for (std::size_t i = 0; i < functions.size(); ++i) {
    const int id = decoder[i].function_id;
    functions[i] = id == OSSL_FUNC_DECODER_DECODE ? dispatch_entry(id, shortcut) : decoder[i];
    if (id == 0) {
      return functions.data();
    }
  }
  return decoder;
}

}  // namespace ternmq::tls
