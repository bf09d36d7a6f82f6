#include "tls/auth/identity.hpp"

#include "base/text.hpp"

namespace ternmq::tls {
namespace {

// Keeps an embedded NUL, so that the name is refused and not cut short.
std::string to_utf8(const ASN1_STRING* value) {
  unsigned char* utf8 = nullptr;
  const int size = ASN1_STRING_to_UTF8(&utf8, value);
  std::string text(size > 0 ? to_text({utf8, static_cast<std::size_t>(size)}) : "");
  OPENSSL_free(utf8);
  return text;
}

std::vector<std::string> alternative_uris(const X509& certificate) {
  const Owned<GENERAL_NAMES> names(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(&certificate, NID_subject_alt_name, nullptr, nullptr)));
  std::vector<std::string> uris;
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    int type = 0;
    const void* const value = GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names.get(), i), &type);
    if (type == GEN_URI) {
      uris.push_back(to_utf8(static_cast<const ASN1_STRING*>(value)));
    }
  }
  return uris;
}

std::vector<std::string> names_of(const X509& certificate, config::IdentityFrom from) {
  if (from == config::IdentityFrom::subject) {
    return {print_name(*X509_get_subject_name(&certificate))};
  }
  return from == config::IdentityFrom::san_uri ? alternative_uris(certificate)
                                               : subject_values(certificate, NID_commonName);
}

}  // namespace

std::string print_name(const X509_NAME& name) {
  const Owned<BIO> text(BIO_new(BIO_s_mem()));
  return text != nullptr && X509_NAME_print_ex(text.get(), &name, 0, XN_FLAG_RFC2253) > 0 ? text_of(*text) : "";
}

std::string identity_of(const X509& certificate, config::IdentityFrom from, config::Dialect dialect) {
  const std::vector<std::string> names = names_of(certificate, from);
  return (dialect == config::Dialect::mosquitto ? !names.empty() : names.size() == 1) && is_clean_utf8(names.front())
             ? names.front()
             : "";
}

std::vector<std::string> subject_values(const X509& certificate, int part) {
  const X509_NAME* const subject = X509_get_subject_name(&certificate);
  std::vector<std::string> values;
  for (int at = X509_NAME_get_index_by_NID(subject, part, -1); at >= 0;
       at = X509_NAME_get_index_by_NID(subject, part, at)) {
    values.push_back(to_utf8(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at))));
  }
  return values;
}

}  // namespace ternmq::tls
