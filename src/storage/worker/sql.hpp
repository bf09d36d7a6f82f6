// Runs statements. The first failure is kept, and all later calls do nothing.
#pragma once
#include <sqlite3.h>

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/fields.hpp"
#include "base/pinned.hpp"

namespace ternmq::storage::worker {

class Sql : Pinned {
 public:
  // Its bytes are valid until the next row is read.
  struct Row {
    sqlite3_stmt* statement;

    [[nodiscard]] std::uint64_t number(int column) const {
      return static_cast<std::uint64_t>(sqlite3_column_int64(statement, column));
    }
    [[nodiscard]] Bytes bytes(int column) const {
      const auto* const start = static_cast<const std::uint8_t*>(sqlite3_column_blob(statement, column));
      return {start, static_cast<std::size_t>(sqlite3_column_bytes(statement, column))};
    }
  };

  explicit Sql(const char* vfs);
  ~Sql();

  // Any number of statements, which are not kept.
  void run_script(const char* text);

  // The text must be a literal, since its address names the statement. `visit` returns whether to go on.
  template <typename Visit, typename... Values>
  void each(const char* text, Visit visit, const Values&... values) {
    if (sqlite3_stmt* const statement = prepare(text)) {
      [[maybe_unused]] int index = 0;
      (bind(statement, ++index, values), ...);
      while (step(statement) && visit(Row{statement})) {
      }
      sqlite3_reset(statement);
    }
  }

  // Whether it changed a row.
  template <typename... Values>
  bool run(const char* text, const Values&... values) {
    each(text, [](Row) { return true; }, values...);
    return !failure_ && sqlite3_changes(database_) != 0;
  }

  template <typename... Values>
  std::optional<std::uint64_t> number(const char* text, const Values&... values) {
    std::optional<std::uint64_t> found;
    each(text, [&](Row row) { return !(found = row.number(0)); }, values...);
    return found;
  }

  // The first column of the first row. False, and no bytes, if there is none.
  template <typename... Values>
  bool copy(const char* text, std::vector<std::uint8_t>& out, const Values&... values) {
    bool is_found = false;
    const auto take = [&](Row row) {
      const Bytes bytes = row.bytes(0);
      out.assign(bytes.begin(), bytes.end());
      return !(is_found = true);
    };
    out.clear();
    each(text, take, values...);
    return is_found;
  }

  [[nodiscard]] bool has_table(std::string_view name) {
    return number("SELECT 1 FROM sqlite_schema WHERE name = CAST(? AS TEXT)", name).has_value();
  }

  struct Failure {
    std::string text;
    bool is_damage = false;
  };
  void fail(Failure failure) { failure_ = failure_ ? failure_ : std::move(failure); }
  void check(int result);
  // For a loop over keys, which would never end if a damaged table did not find a key that it has just returned.
  void check_progress(bool has_progressed);
  [[nodiscard]] const std::optional<Failure>& failure() const { return failure_; }
  // The total size of all bound blobs, which approximates the bytes written.
  [[nodiscard]] std::uint64_t bound_bytes() const { return bound_bytes_; }
  [[nodiscard]] sqlite3* handle() const { return database_; }

 private:
  sqlite3_stmt* prepare(const char* text);
  bool step(sqlite3_stmt* statement);

  template <fields::Number T>
  static void bind(sqlite3_stmt* statement, int index, T value) {
    sqlite3_bind_int64(statement, index, static_cast<sqlite3_int64>(value));
  }
  void bind(sqlite3_stmt* statement, int index, Bytes bytes);
  void bind(sqlite3_stmt* statement, int index, std::string_view text) { bind(statement, index, to_bytes(text)); }

  sqlite3* database_ = nullptr;
  std::unordered_map<const char*, sqlite3_stmt*> statements_;
  std::optional<Failure> failure_;
  std::uint64_t bound_bytes_ = 0;
};

}  // namespace ternmq::storage::worker
