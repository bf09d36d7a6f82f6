// Builds one of our bridges from the lines that follow a `connection` in a mosquitto.conf.
#pragma once
#include <optional>

#include "config/model/files.hpp"
#include "config/mosquitto/mosquitto_option.hpp"
#include "config/validate/strict_rules.hpp"

namespace ternmq::config {

class MosquittoBridge {
 public:
  MosquittoBridge(FileSystem& files, const MosquittoOption& connection);

  [[nodiscard]] static bool takes(std::string_view option_name);
  void apply(const MosquittoOption& option);
  [[nodiscard]] Bridge finish(Report& report);

 private:
  using Option = MosquittoOption;

  struct Handler {
    std::string_view names;  // Separated by spaces.
    void (MosquittoBridge::*handle)(const Option&);
  };
  static const std::array<Handler, 10> handlers;

  void set_addresses(const Option& option);
  void add_topic(const Option& option);
  void set_text(const Option& option);
  void set_flag(const Option& option);
  void set_number(const Option& option);
  void set_retries(const Option& option);
  void set_start(const Option& option);
  void set_version(const Option& option);
  void set_secret(const Option& option);
  void set_tls(const Option& option);

  // Records where a setting is given, and reports a repeat: Mosquitto refuses a second value for a string option.
  bool is_first(std::string_view key, const Option& option);

  FileSystem& files_;
  Bridge bridge_{.retry_min_s = 5};
  KeyLocations keys_;
  std::optional<bool> local_clean_session_;
  File ca_file_;
  File ca_path_;
  File system_ca_file_;
  bool is_round_robin_ = false;
  bool notifies_only_here_ = false;
  bool names_tls_setting_ = false;
};

}  // namespace ternmq::config
