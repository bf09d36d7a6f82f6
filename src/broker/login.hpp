// Decides who a client is, from its certificate, its password or its address.
#pragma once
#include <expected>
#include <string>

#include "broker/connection.hpp"
#include "broker/lockout.hpp"
#include "broker/part.hpp"

namespace ternmq::broker {

struct LoginRefusal {
  mqtt::Reason reason;
  std::string detail;  // For the log. The client learns no more than the reason.
};

class Login : public Part {
 public:
  using Part::Part;

  // The rounds of hashing that `identify` will spend on this client.
  [[nodiscard]] std::uint32_t cost(const Connection& connection) const;
  [[nodiscard]] std::expected<Principal, LoginRefusal> identify(const Connection& connection);

 private:
  [[nodiscard]] std::expected<void, LoginRefusal> check_password(const Connection& connection);
  [[nodiscard]] const config::PasswordHash* hash_to_try(const Connection& connection) const;
  [[nodiscard]] config::Role role_of(const TlsPeer& certificate) const;
  [[nodiscard]] Lockout::Key lockout_key(const Connection& connection) const;
};

}  // namespace ternmq::broker
