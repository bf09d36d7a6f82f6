// A library context in which a handshake costs less: OpenSSL's own algorithms, with shorter ways to them.
#pragma once
#include <openssl/types.h>

namespace ternmq::tls {

// Made once, and never freed. Null, which names OpenSSL's default context, where the system's configuration has chosen
// any provider but the default one.
OSSL_LIB_CTX* lean_library();

}  // namespace ternmq::tls
