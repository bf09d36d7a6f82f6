// Distinguishes the CAs that ternmq-ctl and the builder make from all others, which may copy a request's subject into a
// certificate unchecked.
#pragma once
#include "tls/crypto/openssl.hpp"

namespace ternmq::tls {

// Such CAs have no marker and may have any name, so this checks the certificate's structure. Call it only for a
// certificate that the configuration trusts, since anybody can make one with that structure.
[[nodiscard]] bool is_own_authority(X509& certificate);

}  // namespace ternmq::tls
