// Reduces certificates and CRLs to digests, with which the broker can revalidate a connection long after its handshake.
#pragma once
#include <expected>

#include "platform/crypto.hpp"
#include "tls/crypto/openssl.hpp"

namespace ternmq::tls {

Digest digest_of(Bytes bytes);
Digest key_digest_of(const X509& certificate);
WallTime time_of(const ASN1_TIME& time);

// In lower-case hex, without leading zeros.
std::string serial_of(const X509& certificate);
// As openssl x509 -issuer_hash prints it.
std::string issuer_hash_of(const X509& certificate);
// Of a verified chain, which starts with the client's certificate.
ChainDigests chain_digests_of(const STACK_OF(X509) & chain);

// Adds to `trust.revoked` and `trust.crl_issuers`.
void add_revocations(X509_CRL& list, Trust& trust);
// Returns the CA that signed the CRL. An error completes the sentence "the file ...".
[[nodiscard]] std::expected<X509*, std::string> find_signer(X509_CRL& list, std::span<const Owned<X509>> authorities);
[[nodiscard]] Digest psk_digest_of(std::string_view identity, Bytes key);

}  // namespace ternmq::tls
