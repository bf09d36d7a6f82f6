// Lays out text for a terminal, where what clients have written must not act.
#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace ternmq::ctl {

// Escapes control characters, and those that turn the direction of writing. The text must be UTF-8.
std::string printable(std::string_view text);

// As in 1,234,567.
std::string with_commas(std::uint64_t number);

// Throws if standard output has lost anything.
void flush_output();

// Its cells are made printable. A column of numbers is set to the right.
class Table {
 public:
  using Row = std::vector<std::string>;

  explicit Table(Row titles = {});

  void add(Row cells);
  [[nodiscard]] std::string str() const;

 private:
  bool has_titles_;
  std::vector<Row> rows_;
};

}  // namespace ternmq::ctl
