#include "config/blob/iso_image.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "mqtt/reader.hpp"

namespace ternmq::config {
namespace {

constexpr std::uint64_t sector_bytes = 2048;
constexpr std::size_t descriptor_offset = 16 * sector_bytes;
constexpr std::string_view primary_descriptor_mark{"\1CD001", 6};
constexpr std::string_view command_line_lead = "set command_line=\"";

mqtt::Reader reader_at(Bytes bytes, std::size_t offset) {
  mqtt::Reader in(bytes);
  in.take(offset);
  return in;
}

// ISO 9660 writes a number in both byte orders, the little-endian one first.
std::uint32_t number_at(Bytes bytes, std::size_t offset) { return reader_at(bytes, offset + 4).u32(); }

// The content that a directory record points at. It is empty if that lies outside the image.
Bytes extent_of(Bytes image, Bytes record) {
  const std::uint64_t start = number_at(record, 2) * sector_bytes;
  return start > image.size() ? Bytes{} : reader_at(image, static_cast<std::size_t>(start)).take(number_at(record, 10));
}

Bytes find_in(Bytes image, Bytes directory, std::string_view name) {
  for (mqtt::Reader in(directory); !in.empty();) {
    // Zeros fill the end of a sector that has no room for the next record.
    const Bytes record = in.take(std::max<std::size_t>(in.peek().front(), 1));
    mqtt::Reader naming = reader_at(record, 32);
    if (to_text(naming.take(naming.u8())) == name) {
      return extent_of(image, record);
    }
  }
  return {};
}

std::optional<std::string_view> command_line_in(std::string_view script) {
  for (const std::string_view line : split(script, '\n')) {
    if (line.starts_with(command_line_lead)) {
      return trim(split(line, '"')[1]);
    }
  }
  return std::nullopt;
}

}  // namespace

bool is_iso(Bytes bytes) {
  return to_text(reader_at(bytes, descriptor_offset).take(primary_descriptor_mark.size())) == primary_descriptor_mark;
}

std::expected<IsoImage, std::string> read_iso(Bytes bytes) {
  if (!is_iso(bytes)) {
    return std::unexpected("is not an ISO image");
  }
  const Bytes descriptor = bytes.subspan(descriptor_offset);
  if (number_at(descriptor, 80) * sector_bytes > bytes.size()) {
    return std::unexpected("is an ISO image that is cut short");
  }
  const Bytes root = extent_of(bytes, reader_at(descriptor, 156).take(34));
  const Bytes boot = find_in(bytes, root, "BOOT");
  const Bytes slot = find_in(bytes, boot, "TERNMQ.CONFIG;1");
  const auto command_line = command_line_in(to_text(find_in(bytes, find_in(bytes, boot, "GRUB"), "GRUB.CFG;1")));
  if (slot.empty() || !command_line) {
    return std::unexpected("is an ISO image, but not one of ternmq's");
  }
  return IsoImage{bytes,
                  slot,
                  *command_line,
                  find_in(bytes, boot, "TERNMQ.KEY;1"),
                  {find_in(bytes, boot, "TERNMQ.KERNEL;1"), find_in(bytes, boot, "AARCH64.KERNEL;1")},
                  find_in(bytes, boot, "TERNMQ.LOADER;1"),
                  !find_in(bytes, boot, "TERNMQ.SIGNED;1").empty()};
}

std::optional<std::string> refusal_by(std::string_view command_line, bool is_development, std::string_view signer) {
  constexpr std::string_view signer_key = "signer=";
  const auto words = split(command_line, ' ');
  if (is_development && std::ranges::count(words, "development") == 0) {
    return "this is a development configuration, which a release image refuses; "
           "pack it without --development, and with no certificate of the development CA";
  }
  for (const std::string_view word : words) {
    if (word.starts_with(signer_key) && (signer.empty() || word.substr(signer_key.size()) != signer)) {
      return fmt::format("the image accepts only the signer {}, and the configuration is {}{}; --sign names the key",
                         quote(word.substr(signer_key.size())), signer.empty() ? "not signed" : "signed by ", signer);
    }
  }
  return std::nullopt;
}

std::expected<std::string, std::string> fill_iso(const IsoImage& image, const Blob& blob, std::string disk_key) {
  if (image.is_signed) {
    return std::unexpected(
        "the image is signed for Secure Boot with its configuration; pack the template, and sign that");
  }
  const std::string signer = blob.signature ? to_hex(blob.signature->signer) : "";
  if (auto refusal = refusal_by(image.command_line, blob.is_development, signer)) {
    return std::unexpected(std::move(*refusal));
  }
  std::string content = serialise(blob);
  if (content.size() > image.slot.size()) {
    return std::unexpected(
        fmt::format("the configuration takes {} bytes, and the image has room for {}; use fewer accounts, rules or CAs",
                    content.size(), image.slot.size()));
  }
  if (disk_key.size() > image.key_slot.size()) {
    return std::unexpected("the image has no place for a disk key");
  }
  std::string filled(to_text(image.whole));
  for (const auto& [slot, text] : {std::pair{image.slot, &content}, {image.key_slot, &disk_key}}) {
    text->resize(slot.size());
    filled.replace(slot.empty() ? 0 : static_cast<std::size_t>(slot.data() - image.whole.data()), text->size(), *text);
  }
  return filled;
}

}  // namespace ternmq::config
