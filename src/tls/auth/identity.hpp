// Extracts the identity from a certificate.
#pragma once
#include <string>
#include <vector>

#include "config/model/config.hpp"
#include "tls/crypto/openssl.hpp"

namespace ternmq::tls {

// Empty unless there is exactly one such name, in clean UTF-8.
// Of several names, Mosquitto takes the first.
std::string identity_of(const X509& certificate, config::IdentityFrom from, config::Dialect dialect);

// As RFC 2253 writes it. Empty if memory is short.
std::string print_name(const X509_NAME& name);

// Each value of a part of the subject, such as NID_organizationalUnitName.
std::vector<std::string> subject_values(const X509& certificate, int part);

}  // namespace ternmq::tls
