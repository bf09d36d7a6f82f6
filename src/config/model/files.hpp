// How the readers reach files, and the one place where users' text is cut into lines.
#pragma once
#include <expected>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/pinned.hpp"
#include "config/model/config.hpp"

namespace ternmq::config {

// An error is the system's message, as from strerror.
class FileSystem : Pinned {
 public:
  virtual ~FileSystem() = default;
  [[nodiscard]] virtual std::expected<std::string, std::string> read(const std::string& path) = 0;
  // False only if nothing has that path.
  [[nodiscard]] virtual bool exists(const std::string& path) { return read(path).has_value(); }
  // The names of a directory's files, without its subdirectories.
  [[nodiscard]] virtual std::expected<std::vector<std::string>, std::string> list(const std::string& path) = 0;
  [[nodiscard]] virtual std::optional<std::string> environment(const std::string& name) = 0;
  // Part of a bridge's default client id in a mosquitto.conf.
  [[nodiscard]] virtual std::string host_name() { return "ternmq"; }
};

struct Line {
  Source source;
  std::string_view raw;
  std::string_view text;  // Trimmed.

  [[nodiscard]] bool is_blank_or_comment() const { return text.empty() || text.starts_with('#'); }
};

// Reports a file that cannot be read or is not text, and returns it empty.
File load_file(FileSystem& files, const std::string& path, const Source& named_at, Report& report,
               bool may_be_binary = false);

// Whether it starts as DER and PKCS #12 do, with an ASN.1 sequence that cannot be taken for text.
[[nodiscard]] bool is_der(std::string_view content);

// Strips a byte-order mark and trailing line endings, which an editor may have added.
void trim_secret(File& file);

// Takes LF, CRLF and CR endings, and skips a byte-order mark. The lines borrow the file.
std::vector<Line> lines_of(const File& file);

// Removes the first word from `text`, with the blanks after it.
std::string_view take_word(std::string_view& text);

// Warns of a byte-order mark, an indented comment or a tab after a keyword: we read them, Mosquitto does not.
void warn_where_mosquitto_differs(const File& file, Report& report);

}  // namespace ternmq::config
