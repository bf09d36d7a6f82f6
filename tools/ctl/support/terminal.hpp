// Formats text for a terminal, so that strings from clients cannot inject escape sequences.
#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace ternmq::ctl {

// Escapes control characters, including bidirectional ones. The text must be UTF-8.
std::string printable(std::string_view text);

// As in 1,234,567.
std::string with_commas(std::uint64_t number);

// Throws if standard output cannot be written.
void flush_output();

// Its cells are made printable. A column of numbers is right-aligned.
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
