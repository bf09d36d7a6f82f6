// Deferred releases of references to messages. They are sorted by message, so neighbouring rows are deleted together.
#pragma once
#include <algorithm>
#include <vector>

#include "base/varint.hpp"
#include "platform/records.hpp"
#include "storage/worker/sql.hpp"

namespace ternmq::storage::worker {

class Releases : Pinned {
 public:
  struct Release {
    record::MessageId message = 0;
    std::uint32_t size = 0;
    std::uint32_t count = 0;
  };

  Releases(Sql& sql, std::size_t bytes_max) : sql_(sql), bytes_max_(bytes_max) {}

  void open() { has_rows_ = sql_.number("SELECT 1 FROM releases").has_value(); }
  [[nodiscard]] bool has_rows() const { return has_rows_; }

  // `write_out` must follow in the same transaction.
  void add(const record::Enqueue& entry) {
    waiting_.push_back({entry.message, entry.size, 1});
    if (waiting_.size() * sizeof(Release) > bytes_max_) {
      write_out();
    }
  }

  void write_out() {
    constexpr std::size_t row_bytes = 3 * kib;
    std::ranges::sort(waiting_, {}, &Release::message);
    Row row;
    for (auto next = waiting_.begin(); next != waiting_.end();) {
      Release sum = *next;
      for (++next; next != waiting_.end() && next->message == sum.message; ++next) {
        ++sum.count;
      }
      row.add(sum);
      if (row.bytes.size() >= row_bytes || next == waiting_.end()) {
        has_rows_ |= sql_.run("INSERT INTO releases VALUES (NULL, ?)", std::exchange(row, {}).bytes.bytes());
      }
    }
    waiting_ = {};
  }

  // From the oldest row, for as long as `take` returns true. Returns how many it took.
  template <typename Take>
  std::size_t take_some(Take take) {
    std::vector<std::uint8_t> bytes;
    const std::optional<std::uint64_t> id = sql_.number("SELECT id FROM releases");
    has_rows_ = id && sql_.copy("SELECT list FROM releases WHERE id = ?", bytes, *id);
    sql_.check_progress(!id || has_rows_);
    Row rest;
    Release it;
    std::size_t taken = 0;
    bool goes_on = true;
    for (varint::Reader in(bytes); !in.empty();) {
      it = {it.message + in.next(), static_cast<std::uint32_t>(in.next()), static_cast<std::uint32_t>(in.next())};
      if (goes_on) {
        goes_on = take(it);
        ++taken;
      } else {
        rest.add(it);
      }
    }
    if (rest.bytes.empty()) {
      sql_.run("DELETE FROM releases WHERE id = ?", id.value_or(0));
    } else {
      sql_.run("UPDATE releases SET list = ?2 WHERE id = ?1", id.value_or(0), rest.bytes.bytes());
    }
    return taken;
  }

 private:
  struct Row {
    Buffer bytes;
    record::MessageId last = 0;

    void add(const Release& it) {
      varint::append(bytes, it.message - std::exchange(last, it.message), it.size, it.count);
    }
  };

  Sql& sql_;
  std::size_t bytes_max_;
  std::vector<Release> waiting_;
  bool has_rows_ = false;
};

}  // namespace ternmq::storage::worker
