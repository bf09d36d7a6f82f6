// Turns a listener as mosquitto.conf describes it into one of ours.
#pragma once
#include <optional>

#include "config/model/files.hpp"

namespace ternmq::config {

// The settings that are global, or per listener under per_listener_settings.
struct MosquittoSecurity {
  std::optional<Source> first_set_at;
  std::optional<bool> allow_anonymous;
  bool allow_empty_client_id = true;
  std::string assigned_id_prefix = "auto-";
  File password_file;
  std::shared_ptr<const Accounts> accounts;
  std::shared_ptr<const Policy> policy;
  Source acl_named_at;
};

struct MosquittoListener {
  Listener listener{.port = 1883, .allow_from_anywhere = true, .allow_tls12 = true, .topic_aliases_max = 10};
  MosquittoSecurity security;
  // Mosquitto 2.1 lets a listener override these two, without per_listener_settings.
  std::optional<bool> own_allow_anonymous;
  std::optional<std::string> own_id_prefix;

  bool uses_common_name = false;
  bool uses_subject = false;
  bool names_tls_setting = false;

  [[nodiscard]] bool certificate_is_login() const { return uses_common_name || uses_subject; }
};

Listener complete_listener(MosquittoListener draft, const MosquittoSecurity& security, Report& report);

}  // namespace ternmq::config
