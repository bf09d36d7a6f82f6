// Decodes a certificate's P-256 key by copying prebuilt curve parameters, which OpenSSL would rebuild each time.
#pragma once
#include <openssl/core.h>
#include <openssl/types.h>

namespace ternmq::tls {

// Returns the provider's decoder of EC or SM2 keys with that one shortcut. `core` is what a provider's init is given.
// Call it once for each, before any handshake.
const OSSL_DISPATCH* with_p256_shortcut(const OSSL_DISPATCH* decoder, const OSSL_PROVIDER& provider,
                                        const OSSL_DISPATCH* core);

}  // namespace ternmq::tls
