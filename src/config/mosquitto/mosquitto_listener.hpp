// Turns a listener as mosquitto.conf describes it into one of ours.
#pragma once
#include <optional>

#include "config/mosquitto/mosquitto_plugins.hpp"

namespace ternmq::config {

// The settings that are global, or per listener under per_listener_settings. The files are named, but not read yet.
struct MosquittoSecurity {
  std::optional<Source> first_set_at;
  std::optional<bool> allow_anonymous;
  bool allow_empty_client_id = true;
  std::string assigned_id_prefix = "auto-";
  File password_file;
  File acl_file;
  File psk_file;
  std::vector<const MosquittoPlugin*> plugins;  // These apply with or without per_listener_settings.
};

struct MosquittoListener {
  Listener listener{.port = 1883, .allow_from_anywhere = true, .allow_tls12 = true, .topic_aliases_max = 10};
  MosquittoSecurity security;
  // Mosquitto 2.1 lets a listener override these two, without per_listener_settings.
  std::optional<bool> own_allow_anonymous;
  std::optional<std::string> own_id_prefix;

  File ca_file;
  File ca_path;
  bool uses_common_name = false;
  bool uses_subject = false;
  bool names_tls_version = false;

  [[nodiscard]] bool tls_is_login() const { return uses_common_name || uses_subject; }
};

// Reads each password and ACL file once, however many listeners use it.
class ListenerCompleter {
 public:
  ListenerCompleter(FileSystem& files, const MosquittoSecurity& global, bool is_per_listener, Report& report)
      : files_(files), global_(global), is_per_listener_(is_per_listener), report_(report) {}

  [[nodiscard]] Listener complete(MosquittoListener draft);

 private:
  void complete_tls(MosquittoListener& draft, const MosquittoSecurity& security);
  // Returns the ACL file that applies.
  File choose_files(MosquittoListener& draft);
  void read_files(Listener& listener, File acl_file);

  FileSystem& files_;
  const MosquittoSecurity& global_;
  bool is_per_listener_;
  Report& report_;
  std::map<std::string, std::pair<File, std::shared_ptr<const Accounts>>> accounts_;
  std::map<std::string, std::shared_ptr<const Policy>> policies_;
};

}  // namespace ternmq::config
