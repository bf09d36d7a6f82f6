// The wire format of DNS, as a stub resolver sees it: RFC 1035 and RFC 3596.
#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"
#include "net/wire/types.hpp"

namespace ternmq::net {

inline constexpr std::uint16_t dns_port = 53;

// Each label after its length, in lower case, with a zero at the end.
using DnsName = std::string;

// NOLINTNEXTLINE(performance-enum-size): it holds any type that an answer has.
enum class RecordType : std::uint16_t { ipv4 = 1, alias = 5, ipv6 = 28 };

struct DnsQuestion {
  DnsName name;
  RecordType type{};

  bool operator==(const DnsQuestion&) const = default;
};

struct DnsReply {
  static constexpr std::size_t records_max = 64;

  enum class Verdict : std::uint8_t { answered, no_such_name, truncated, declined };

  struct Record {
    DnsName name;
    RecordType type{};
    Ip address;
    DnsName target;  // Of an alias.
  };

  std::uint16_t id = 0;
  Verdict verdict{};
  std::optional<DnsQuestion> question;  // A server that declines need not repeat it.
  std::vector<Record> records;          // The answers of the three types.
};

// Nothing unless the text is a host's name. It may end in a dot.
[[nodiscard]] std::optional<DnsName> to_dns_name(std::string_view host);
std::vector<std::uint8_t> write_dns(std::uint16_t id, const DnsQuestion& question);
[[nodiscard]] std::optional<DnsReply> parse_dns(Bytes message);

}  // namespace ternmq::net
