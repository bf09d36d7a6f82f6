// An OSSL_LIB_CTX that makes handshakes cheaper: the default provider, without the decoders and ciphers that TLS cannot
// use.
#pragma once
#include <openssl/types.h>

namespace ternmq::tls {

// Made once, and never freed. Null, which names OpenSSL's default context, where the system's configuration has chosen
// any provider but the default one.
OSSL_LIB_CTX* minimal_libctx();

}  // namespace ternmq::tls
