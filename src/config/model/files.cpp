#include "config/model/files.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace ternmq::config {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

std::string_view path_advice(std::string_view path) {
  if (path.starts_with('"') || path.starts_with('\'') || path.contains(" #")) {
    return "quotes and a trailing comment count as part of the path: remove them";
  }
  return "check the path, and that this user may read it";
}

}  // namespace

File load_file(FileSystem& files, const std::string& path, const Source& named_at, Report& report, bool may_be_binary) {
  File file{.path = path, .named_at = named_at};
  auto content = files.read(path);
  if (!content) {
    report.error(named_at, fmt::format("cannot read {}: {}", quote(path), content.error()),
                 std::string(path_advice(path)));
  } else if (content->starts_with("\xFF\xFE") || content->starts_with("\xFE\xFF")) {
    report.error({path}, "the file is saved as UTF-16", "save it as UTF-8");
  } else if (content->contains('\0') && !(may_be_binary && is_der(*content))) {
    report.error(named_at, fmt::format("{} is not UTF-8 text", quote(path)), "save it as UTF-8");
  } else {
    file.content = std::move(*content);
  }
  return file;
}

bool is_der(std::string_view content) {
  // An Ed25519 key is short enough for a length of one byte, which is followed by its version, the integer 0.
  return content.size() > 4 && content[0] == '\x30' &&
         ((content[1] & 0xF8) == 0x80 || content.substr(2).starts_with("\x02\x01"));
}

void trim_secret(File& file) {
  if (file.content.starts_with(byte_order_mark)) {
    file.content.erase(0, byte_order_mark.size());
  }
  file.content.erase(file.content.find_last_not_of("\r\n") + 1);
}

std::vector<Line> lines_of(const File& file) {
  std::string_view rest = file.content;
  if (rest.starts_with(byte_order_mark)) {
    rest.remove_prefix(byte_order_mark.size());
  }
  std::vector<Line> lines;
  for (std::uint32_t number = 1; !rest.empty(); ++number) {
    const std::string_view raw = rest.substr(0, rest.find_first_of("\r\n"));
    lines.push_back({{file.path, number}, raw, trim(raw)});
    rest.remove_prefix(raw.size());
    rest.remove_prefix(std::min<std::size_t>(rest.size(), rest.starts_with("\r\n") ? 2 : 1));
  }
  return lines;
}

std::string_view take_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find_first_of(" \t"));
  text = trim(text.substr(word.size()));
  return word;
}

void warn_where_mosquitto_differs(const File& file, Report& report) {
  if (file.content.starts_with(byte_order_mark)) {
    report.warn({file.path, 1}, "the file starts with a byte-order mark, which Mosquitto would not skip",
                "save it as UTF-8 without one, if Mosquitto must read it too");
  }
  const std::vector<Line> lines = lines_of(file);
  const auto odd = std::ranges::find_if(lines, [](const Line& line) {
    return line.is_blank_or_comment() ? !line.text.empty() && !line.raw.starts_with('#') : line.raw.contains('\t');
  });
  if (odd != lines.end()) {
    report.warn(odd->source, "Mosquitto would not read a tab or an indented comment correctly",
                "use spaces, and start comments in the first column, if Mosquitto must read this too");
  }
}

}  // namespace ternmq::config
