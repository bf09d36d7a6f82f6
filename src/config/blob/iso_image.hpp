// Finds and fills the configuration's slot in an ISO that kernel/iso/make-iso made. It does no I/O.
#pragma once
#include <array>
#include <expected>
#include <optional>
#include <string>

#include "config/blob/blob.hpp"

namespace ternmq::config {

// Borrows the image.
struct IsoImage {
  Bytes whole;
  Bytes slot;
  std::string_view command_line;
  Bytes key_slot;
  std::array<Bytes, 2> kernels;  // For x86-64 and aarch64.
  Bytes loader;
  bool is_signed = false;
};

// Whether the bytes start like any ISO 9660 volume.
[[nodiscard]] bool is_iso(Bytes bytes);

// An error completes the sentence "the file ...".
[[nodiscard]] std::expected<IsoImage, std::string> read_iso(Bytes bytes);

// Why a kernel with this command line would refuse a configuration, if it would. `signer` is in hex, or empty.
[[nodiscard]] std::optional<std::string> refusal_by(std::string_view command_line, bool is_development,
                                                    std::string_view signer);

// The image with the blob and the disk's key, which may be empty, in place of whatever was in their slots. An error is
// a whole clause.
[[nodiscard]] std::expected<std::string, std::string> fill_iso(const IsoImage& image, const Blob& blob,
                                                               std::string disk_key = {});

}  // namespace ternmq::config
