#include "tls/channel/ticket.hpp"

#include <algorithm>

#include "base/bytes.hpp"

namespace ternmq::tls {
namespace {

// Numbers are in native byte order, which is little-endian on every supported machine.
template <typename T>
void put(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

void put_text(std::string& out, std::string_view text) {
  put(out, static_cast<std::uint32_t>(text.size()));
  out.append(text);
}

template <typename T>
bool take(std::string_view& in, T& value) {
  if (in.size() < sizeof(value)) {
    return false;
  }
  in.copy(reinterpret_cast<char*>(&value), sizeof(value));
  in.remove_prefix(sizeof(value));
  return true;
}

bool take_text(std::string_view& in, std::string& text) {
  std::uint32_t size = 0;
  if (!take(in, size) || in.size() < size) {
    return false;
  }
  text = in.substr(0, size);
  in.remove_prefix(size);
  return true;
}

struct Element {
  MutableBytes whole;
  MutableBytes content;
  int tag = 0;
  int tag_class = 0;
};

std::optional<Element> first_element(MutableBytes der) {
  Element element;
  const std::uint8_t* content = der.data();
  long size = 0;
  constexpr int malformed = 0x80;
  if ((ASN1_get_object(&content, &size, &element.tag, &element.tag_class, std::ssize(der)) & malformed) != 0) {
    return std::nullopt;
  }
  element.whole = der.first(content - der.data() + size);
  element.content = element.whole.last(size);
  return element;
}

// Removes the certificate from the encoded session, in place, and returns the result. Empty if there is no certificate.
Bytes cut_certificate(MutableBytes der) {
  constexpr int peer_tag = 3;
  const auto session = first_element(der);
  for (MutableBytes rest = session ? session->content : MutableBytes(); !rest.empty();) {
    const auto field = first_element(rest);
    if (!field) {
      break;
    }
    rest = rest.subspan(field->whole.size());
    if (field->tag_class == V_ASN1_CONTEXT_SPECIFIC && field->tag == peer_tag) {
      std::ranges::copy(rest, field->whole.begin());
      const MutableBytes kept = session->content.first(session->content.size() - field->whole.size());
      const int size = static_cast<int>(kept.size());
      const int whole_size = ASN1_object_size(1, size, V_ASN1_SEQUENCE);
      std::uint8_t* const start = kept.data() - (whole_size - size);
      std::uint8_t* header = start;
      ASN1_put_object(&header, 1, size, V_ASN1_SEQUENCE, V_ASN1_UNIVERSAL);
      return {start, static_cast<std::size_t>(whole_size)};
    }
  }
  return {};
}

// libssl has no call for this, but it can load a session over an existing one.
bool drop_certificate(SSL_SESSION* session) {
  std::uint8_t* der = nullptr;
  const int size = i2d_SSL_SESSION(session, &der);
  if (size <= 0) {
    return false;
  }
  const Bytes rest = cut_certificate({der, static_cast<std::size_t>(size)});
  const std::uint8_t* start = rest.data();
  const bool is_whole = rest.empty() || d2i_SSL_SESSION(&session, &start, std::ssize(rest)) != nullptr;
  OPENSSL_clear_free(der, size);
  return is_whole;
}

}  // namespace

bool write_ticket_data(SSL_SESSION& session, const TicketData& ticket_data) {
  std::string data;
  put(data, ticket_data.end.time_since_epoch().count());
  put(data, ticket_data.identity_from);
  put_text(data, ticket_data.identity);
  put_text(data, ticket_data.serial);
  put(data, ticket_data.chain_digests.anchor);
  put(data, ticket_data.chain_digests.issuer);
  put(data, static_cast<std::uint8_t>(ticket_data.chain_digests.intermediates.size()));
  for (const Digest intermediate : ticket_data.chain_digests.intermediates) {
    put(data, intermediate);
  }
  for (const std::string& unit : ticket_data.units) {
    put_text(data, unit);
  }
  return (SSL_SESSION_get0_peer(&session) == nullptr || drop_certificate(&session)) &&
         SSL_SESSION_set1_ticket_appdata(&session, data.data(), data.size()) == 1;
}

std::optional<TicketData> read_ticket_data(SSL_SESSION& session) {
  void* data = nullptr;
  std::size_t size = 0;
  SSL_SESSION_get0_ticket_appdata(&session, &data, &size);
  std::string_view in(static_cast<const char*>(data), size);
  WallTime::rep end_s = 0;
  TicketData ticket_data;
  std::uint8_t intermediates = 0;
  bool is_whole = take(in, end_s) && take(in, ticket_data.identity_from) && take_text(in, ticket_data.identity) &&
                  take_text(in, ticket_data.serial) && take(in, ticket_data.chain_digests.anchor) &&
                  take(in, ticket_data.chain_digests.issuer) && take(in, intermediates);
  while (is_whole && ticket_data.chain_digests.intermediates.size() < intermediates) {
    is_whole = take(in, ticket_data.chain_digests.intermediates.emplace_back());
  }
  while (is_whole && !in.empty()) {
    is_whole = take_text(in, ticket_data.units.emplace_back());
  }
  ticket_data.end = WallTime(WallTime::duration(end_s));
  return is_whole ? std::optional(std::move(ticket_data)) : std::nullopt;
}

}  // namespace ternmq::tls
