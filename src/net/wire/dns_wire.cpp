#include "net/wire/dns_wire.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "net/wire/wire.hpp"

namespace ternmq::net {
namespace {

constexpr std::size_t header_bytes = 12;
constexpr std::size_t record_head_bytes = 10;
constexpr std::size_t label_bytes_max = 63;
constexpr std::size_t name_bytes_max = 255;
constexpr int pointers_max = 127;  // One for each label that a name can have.
constexpr std::uint16_t internet_class = 1;

constexpr std::uint16_t is_reply = 0x8000;
constexpr std::uint16_t operation_bits = 0x7800;
constexpr std::uint16_t is_authoritative = 0x0400;
constexpr std::uint16_t is_truncated = 0x0200;
constexpr std::uint16_t wants_recursion = 0x0100;
constexpr std::uint16_t offers_recursion = 0x0080;
constexpr std::uint16_t code_bits = 0x000F;
constexpr std::uint16_t name_error = 3;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_label(std::string_view label) {
  return !label.empty() && label.size() <= label_bytes_max && std::ranges::all_of(label, [](char it) {
    return (to_lower(it) >= 'a' && to_lower(it) <= 'z') || is_digit(it) || it == '-' || it == '_';
  });
}

void append_label(DnsName& name, std::string_view label) {
  name.push_back(static_cast<char>(label.size()));
  std::ranges::transform(label, std::back_inserter(name), [](char letter) { return to_lower(letter); });
}

// Moves `at` past the name as it is written there.
std::optional<DnsName> read_name(Bytes message, std::size_t& at) {
  DnsName name;
  int pointers = 0;
  for (std::size_t next = at; next < message.size();) {
    const std::size_t size = message[next];
    const bool is_pointer = size >= 0xC0;
    const std::size_t end = next + (is_pointer ? 2 : 1 + size);
    if (end > message.size() || (!is_pointer && (size > label_bytes_max || name.size() + size >= name_bytes_max))) {
      break;
    }
    at = pointers == 0 ? end : at;
    if (is_pointer && ++pointers > pointers_max) {
      break;
    }
    if (is_pointer) {
      next = load16(message, next) & 0x3FFF;
      continue;
    }
    append_label(name, to_text(message.subspan(next + 1, size)));
    if (size == 0) {
      return name;
    }
    next = end;
  }
  return std::nullopt;
}

// False if it is malformed. A record of another type or class is skipped.
bool read_record(Bytes message, std::size_t& at, std::vector<DnsReply::Record>& records) {
  std::optional<DnsName> name = read_name(message, at);
  if (!name || message.size() - at < record_head_bytes) {
    return false;
  }
  DnsReply::Record record{.name = std::move(*name), .type = RecordType{load16(message, at)}};
  const bool is_internet = load16(message, at + 2) == internet_class;
  const std::size_t size = load16(message, at + 8);
  std::size_t value_at = at + record_head_bytes;
  at = value_at + size;
  if (at > message.size()) {
    return false;
  }
  if (!is_internet) {
    return true;
  }
  if (record.type == RecordType::alias) {
    std::optional<DnsName> target = read_name(message, value_at);
    if (!target || value_at != at) {
      return false;
    }
    record.target = std::move(*target);
  } else if (record.type == RecordType::ipv4 || record.type == RecordType::ipv6) {
    if (size != (record.type == RecordType::ipv4 ? 4 : 16)) {
      return false;
    }
    record.address = size == 4 ? Ip{Ipv4{load32(message, value_at)}} : load_ip6(message, value_at);
  } else {
    return true;
  }
  records.push_back(std::move(record));
  return true;
}

DnsReply::Verdict verdict_of(std::uint16_t flags, std::size_t answers) {
  using enum DnsReply::Verdict;
  if ((flags & is_truncated) != 0) {
    return truncated;
  }
  if ((flags & code_bits) == name_error) {
    return no_such_name;
  }
  const bool is_referral = answers == 0 && (flags & (is_authoritative | offers_recursion)) == 0;
  return (flags & code_bits) != 0 || is_referral ? declined : answered;
}

}  // namespace

std::optional<DnsName> to_dns_name(std::string_view host) {
  host.remove_suffix(host.ends_with('.') ? 1 : 0);
  if (host.empty() || host.size() + 2 > name_bytes_max) {
    return std::nullopt;
  }
  const std::vector<std::string_view> labels = split(host, '.');
  // If the last label is all digits, it is a mistyped address (RFC 1123, 2.1).
  if (!std::ranges::all_of(labels, is_label) || std::ranges::all_of(labels.back(), is_digit)) {
    return std::nullopt;
  }
  DnsName name;
  for (const std::string_view label : labels) {
    append_label(name, label);
  }
  append_label(name, "");
  return name;
}

std::vector<std::uint8_t> write_dns(std::uint16_t id, const DnsQuestion& question) {
  std::vector<std::uint8_t> message(header_bytes + question.name.size() + 4);
  put16(put16(put16(message.data(), id), wants_recursion), 1);
  std::uint8_t* const at = copy_bytes(&message[header_bytes], to_bytes(question.name));
  put16(put16(at, std::to_underlying(question.type)), internet_class);
  return message;
}

std::optional<DnsReply> parse_dns(Bytes message) {
  if (message.size() < header_bytes || (load16(message, 2) & (is_reply | operation_bits)) != is_reply) {
    return std::nullopt;
  }
  const std::size_t questions = load16(message, 4);
  const std::size_t answers = load16(message, 6);
  DnsReply reply{.id = load16(message, 0), .verdict = verdict_of(load16(message, 2), answers)};
  if (questions == 0 && reply.verdict == DnsReply::Verdict::declined) {
    return reply;
  }
  std::size_t at = header_bytes;
  std::optional<DnsName> name = read_name(message, at);
  if (questions != 1 || !name || message.size() - at < 4 || load16(message, at + 2) != internet_class) {
    return std::nullopt;
  }
  reply.question = DnsQuestion{std::move(*name), RecordType{load16(message, at)}};
  at += 4;
  const std::size_t wanted =
      reply.verdict == DnsReply::Verdict::answered ? std::min(answers, DnsReply::records_max) : 0;
  for (std::size_t count = 0; count < wanted; ++count) {
    if (!read_record(message, at, reply.records)) {
      return std::nullopt;
    }
  }
  return reply;
}

}  // namespace ternmq::net
