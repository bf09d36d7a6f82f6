// A list of entries, each written as its difference from the one before. A further recipient of a message takes about
// three bytes. This is a disk format: see docs/formats.md.
#pragma once
#include "base/varint.hpp"
#include "platform/records.hpp"

namespace ternmq::record {

// A new `Append` record is started once the current one has this many bytes.
inline constexpr std::size_t append_bytes_max = 8 * kib;

// The bits of an entry's first byte.
namespace packed {
inline constexpr unsigned qos = 0x03;
inline constexpr unsigned retain = 0x04;
inline constexpr unsigned has_subscription_ids = 0x08;
inline constexpr unsigned new_owner = 0x10;
inline constexpr unsigned new_entry = 0x20;
inline constexpr unsigned new_message = 0x40;  // Or a new expiry.
inline constexpr unsigned new_sizes = 0x80;
}  // namespace packed

class EntryPacker {
 public:
  [[nodiscard]] Bytes bytes() const { return bytes_.bytes(); }

  void add(const Enqueue& it) {
    constexpr std::size_t room = 1 + 7 * varint::bytes_max;
    std::uint8_t* const start = bytes_.extend(room);
    std::uint8_t* at = start + 1;
    unsigned flags = static_cast<unsigned>(it.qos) | (it.retain ? packed::retain : 0);
    const auto write_step = [&](std::uint64_t& from, std::uint64_t to) {
      at = varint::write(at, varint::step_between(std::exchange(from, to), to));
    };
    if (it.owner != last_.owner) {
      flags |= packed::new_owner;
      write_step(last_.owner, it.owner);
    }
    if (it.entry != last_.entry) {
      flags |= packed::new_entry;
      write_step(last_.entry, it.entry);
    }
    if (it.message != last_.message || it.expires_at != last_.expires_at) {
      flags |= packed::new_message;
      write_step(last_.message, it.message);
      write_step(last_.expires_at, it.expires_at);
    }
    if (it.size != last_.size || it.payload_size != last_.payload_size) {
      flags |= packed::new_sizes;
      at = varint::write(varint::write(at, last_.size = it.size), it.size - (last_.payload_size = it.payload_size));
    }
    if (!it.subscription_ids.empty()) {
      flags |= packed::has_subscription_ids;
      at = varint::write(at, it.subscription_ids.size());
    }
    *start = static_cast<std::uint8_t>(flags);
    bytes_.drop_back(room - static_cast<std::size_t>(at - start));
    bytes_.append(it.subscription_ids);
  }

  void start_over() {
    bytes_.drop_back(bytes_.size());
    last_ = {};
  }

 private:
  Buffer bytes_;
  Enqueue last_;
};

// It borrows the bytes.
class EntryUnpacker {
 public:
  explicit EntryUnpacker(Bytes bytes = {}) : in_(bytes) {}

  [[nodiscard]] bool has_failed() const { return in_.has_failed(); }

  // Valid until the next call. Null at the end, and where the list is cut short.
  const Enqueue* next() {
    if (in_.empty()) {
      return nullptr;
    }
    const unsigned flags = in_.take(1).front();
    const auto read_step = [&](std::uint64_t& number) { number = varint::after_step(number, in_.next()); };
    if ((flags & packed::new_owner) != 0) {
      read_step(entry_.owner);
    }
    if ((flags & packed::new_entry) != 0) {
      read_step(entry_.entry);
    }
    if ((flags & packed::new_message) != 0) {
      read_step(entry_.message);
      read_step(entry_.expires_at);
    }
    if ((flags & packed::new_sizes) != 0) {
      entry_.size = static_cast<std::uint32_t>(in_.next());
      entry_.payload_size = entry_.size - static_cast<std::uint32_t>(in_.next());
    }
    entry_.qos = static_cast<mqtt::Qos>(flags & packed::qos);
    entry_.retain = (flags & packed::retain) != 0;
    entry_.subscription_ids = (flags & packed::has_subscription_ids) != 0 ? in_.take(in_.next()) : Bytes{};
    return in_.has_failed() ? nullptr : &entry_;
  }

 private:
  varint::Reader in_;
  Enqueue entry_;
};

}  // namespace ternmq::record
