#include "tls/auth/own_authority.hpp"

#include <array>
#include <utility>

namespace ternmq::tls {
namespace {

bool has_own_extensions(X509& certificate) {
  // In this order, and whether each is critical.
  constexpr auto wanted = std::to_array<std::pair<int, int>>({{NID_subject_key_identifier, 0},
                                                              {NID_authority_key_identifier, 0},
                                                              {NID_basic_constraints, 1},
                                                              {NID_key_usage, 1}});
  if (std::cmp_not_equal(X509_get_ext_count(&certificate), wanted.size())) {
    return false;
  }
  for (int at = 0; const auto& [kind, is_critical] : wanted) {
    X509_EXTENSION* const extension = X509_get_ext(&certificate, at++);
    if (OBJ_obj2nid(X509_EXTENSION_get_object(extension)) != kind ||
        X509_EXTENSION_get_critical(extension) != is_critical) {
      return false;
    }
  }
  return X509_check_ca(&certificate) == 1 && X509_get_pathlen(&certificate) < 0 &&
         X509_get_key_usage(&certificate) == (KU_KEY_CERT_SIGN | KU_CRL_SIGN) &&
         X509_get0_authority_serial(&certificate) == nullptr;
}

bool has_only_a_common_name(const X509& certificate) {
  const X509_NAME* const subject = X509_get_subject_name(&certificate);
  return X509_NAME_entry_count(subject) == 1 && X509_NAME_get_index_by_NID(subject, NID_commonName, -1) == 0;
}

}  // namespace

bool is_own_authority(X509& certificate) {
  constexpr int serial_bits = 127;
  const Owned<BIGNUM> serial(ASN1_INTEGER_to_BN(X509_get0_serialNumber(&certificate), nullptr));
  return serial != nullptr && BN_num_bits(serial.get()) == serial_bits && has_only_a_common_name(certificate) &&
         has_own_extensions(certificate) && X509_self_signed(&certificate, 1) == 1;
}

}  // namespace ternmq::tls
