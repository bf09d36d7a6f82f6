// The plugins that a mosquitto.conf loads. Those that come with Mosquitto are built in, and known by their file names.
#pragma once
#include <deque>
#include <map>

#include "config/mosquitto/mosquitto_option.hpp"

namespace ternmq::config {

struct MosquittoPlugin {
  enum class Kind : std::uint8_t {
    password_file,
    acl_file,
    dynamic_security,
    persist_sqlite,
    sparkplug_aware,
    foreign
  };

  Kind kind = Kind::foreign;
  std::size_t position = 0;  // Plugins are asked in the order in which they were loaded.
  std::string name;          // From plugin_load.
  Source source;
  std::map<std::string, File, std::less<>> options;  // The value is the file's path.

  // The file that its main option names, if any.
  [[nodiscard]] File file() const;
};

class MosquittoPlugins {
 public:
  // A plugin's options must be in the same file as its line.
  void start_file() { current_ = nullptr; }
  // Returns the plugin that the option puts to use, if any. It lives as long as this object.
  const MosquittoPlugin* apply(const MosquittoOption& option);

  // Applies the settings that belong to no listener.
  void finish(Config& config, Report& report) const;
  // Empty without the SQLite plugin. `location` is empty or ends in a slash.
  [[nodiscard]] std::string database_file(const std::string& location, Report& report) const;

 private:
  void load(const MosquittoOption& option, std::string_view name, std::string_view path);
  void add_option(const MosquittoOption& option);

  std::deque<MosquittoPlugin> plugins_;
  MosquittoPlugin* current_ = nullptr;
};

}  // namespace ternmq::config
