// Tells the CAs that ternmq-ctl and the builder make from all others, which may copy a request's subject unchecked.
#pragma once
#include "tls/crypto/openssl.hpp"

namespace ternmq::tls {

// They bear no mark and may have any name, so this goes by their form. Ask it only of a certificate that the
// configuration trusts: anybody can make one of that form.
[[nodiscard]] bool is_own_authority(X509& certificate);

}  // namespace ternmq::tls
