#include "tls/auth/trust.hpp"

#include <fmt/core.h>
#include <openssl/sha.h>

#include <algorithm>

#include "base/text.hpp"
#include "tls/auth/identity.hpp"

namespace ternmq::tls {
namespace {

Bytes bytes_of(const ASN1_STRING& string) {
  return {ASN1_STRING_get0_data(&string), static_cast<std::size_t>(ASN1_STRING_length(&string))};
}

std::string serial_text(const ASN1_INTEGER& serial) {
  const std::string hex = to_hex(bytes_of(serial));
  return hex.empty() ? "0" : hex.substr(std::min(hex.find_first_not_of('0'), hex.size() - 1));
}

// A CRL may encode its issuer with other ASN.1 string types than the certificates do, so this hashes the canonical
// form.
std::string name_hash_of(const X509_NAME* name) {
  return fmt::format("{:08x}", X509_NAME_hash_ex(name, nullptr, nullptr, nullptr));
}

Digest name_digest_of(const X509_NAME* name) { return digest_of(to_bytes(issuer_text(name_hash_of(name)))); }

Digest revocation_digest_of(const X509_NAME* issuer, const ASN1_INTEGER& serial) {
  return name_digest_of(issuer) ^ digest_of(to_bytes(serial_text(serial)));
}

}  // namespace

Digest digest_of(Bytes bytes) {
  config::Fingerprint whole{};
  TERNMQ_ASSERT(SHA256(bytes.data(), bytes.size(), whole.data()) != nullptr);
  return truncate_digest(whole);
}

Digest key_digest_of(const X509& certificate) { return digest_of(bytes_of(*X509_get0_pubkey_bitstr(&certificate))); }

Digest psk_digest_of(std::string_view identity, Bytes key) {
  return digest_of(to_bytes(std::string(identity).append(1, '\0').append(to_text(key))));
}

WallTime time_of(const ASN1_TIME& time) {
  const std::unique_ptr<ASN1_TIME, decltype(&ASN1_TIME_free)> epoch(ASN1_TIME_set(nullptr, 0), ASN1_TIME_free);
  int days = 0;
  int seconds = 0;
  ASN1_TIME_diff(&days, &seconds, epoch.get(), &time);
  return WallTime{std::chrono::days{days} + std::chrono::seconds{seconds}};
}

std::string serial_of(const X509& certificate) { return serial_text(*X509_get0_serialNumber(&certificate)); }

std::string issuer_hash_of(const X509& certificate) { return name_hash_of(X509_get_issuer_name(&certificate)); }

ChainDigests chain_digests_of(const STACK_OF(X509) & chain) {
  const int last = sk_X509_num(&chain) - 1;
  ChainDigests chain_digests{.anchor = key_digest_of(*sk_X509_value(&chain, last)),
                             .issuer = name_digest_of(X509_get_issuer_name(sk_X509_value(&chain, 0)))};
  for (int i = 1; i < last; ++i) {
    const X509* const intermediate = sk_X509_value(&chain, i);
    chain_digests.intermediates.push_back(
        revocation_digest_of(X509_get_issuer_name(intermediate), *X509_get0_serialNumber(intermediate)));
  }
  return chain_digests;
}

void add_revocations(X509_CRL& list, Trust& trust) {
  const STACK_OF(X509_REVOKED)* const entries = X509_CRL_get_REVOKED(&list);
  const Digest issuer = name_digest_of(X509_CRL_get_issuer(&list));
  for (int i = 0; i < sk_X509_REVOKED_num(entries); ++i) {
    const ASN1_INTEGER* const serial = X509_REVOKED_get0_serialNumber(sk_X509_REVOKED_value(entries, i));
    trust.revoked.push_back(issuer ^ digest_of(to_bytes(serial_text(*serial))));
  }
  trust.crl_issuers.push_back(issuer);
}

std::expected<X509*, std::string> find_signer(X509_CRL& list, std::span<const Owned<X509>> authorities) {
  const X509_NAME* const issuer = X509_CRL_get_issuer(&list);
  std::string_view fault = "which is not among the listener's CAs";
  for (const Owned<X509>& authority : authorities) {
    if (X509_NAME_cmp(issuer, X509_get_subject_name(authority.get())) != 0) {
      continue;
    }
    // Several CAs may have the same name.
    if (X509_CRL_verify(&list, X509_get0_pubkey(authority.get())) == 1) {
      return authority.get();
    }
    fault = "but the listener's CA of that name did not sign it, or it was altered";
  }
  return std::unexpected(fmt::format("has a list from {}, {}", quote(print_name(*issuer)), fault));
}

}  // namespace ternmq::tls
