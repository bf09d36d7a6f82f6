#include "storage/encryption.hpp"

#include <openssl/core_names.h>

#include <algorithm>

#include "base/text.hpp"
#include "storage/database/backups.hpp"
#include "tls/crypto/openssl.hpp"

namespace ternmq::storage {
namespace {

struct Envelope {
  std::uint64_t magic = magic_of("tmqenvlp");
  std::uint32_t version = store_version;
  bool is_encrypted = false;
  std::uint64_t key_check = 0;
  static auto fields(auto& it) { return std::tie(it.magic, it.version, it.is_encrypted, it.key_check); }
};

// HKDF with SHA-256.
bool derive(const DiskKey& key, std::string_view purpose, MutableBytes out) {
  const tls::Owned<EVP_KDF> kdf(EVP_KDF_fetch(nullptr, "HKDF", nullptr));
  const tls::Owned<EVP_KDF_CTX> context(EVP_KDF_CTX_new(kdf.get()));
  std::string digest = "SHA256";
  const std::array parameters{OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, digest.data(), 0),
                              tls::octets(OSSL_KDF_PARAM_KEY, key), tls::octets(OSSL_KDF_PARAM_INFO, to_bytes(purpose)),
                              tls::end_of_parameters};
  return context != nullptr && EVP_KDF_derive(context.get(), out.data(), out.size(), parameters.data()) == 1;
}

// Without a key it passes all data through unchanged.
class EncryptingVolume final : public Volume {
 public:
  explicit EncryptingVolume(Volume& inner) : inner_(inner) {}
  ~EncryptingVolume() override { OPENSSL_cleanse(key_.data(), key_.size()); }

  [[nodiscard]] bool take_key(const DiskKey& key) {
    cipher_.reset(EVP_CIPHER_fetch(nullptr, "AES-256-XTS", nullptr));
    return cipher_ != nullptr && derive(key, "ternmq disk xts", key_);
  }

  Outcome<> read(FileName file, std::uint64_t offset, MutableBytes out) override {
    TERNMQ_TRY(inner_.read(file, offset, out));
    return cipher_ != nullptr ? transform(file, offset, out, false) : Outcome<>{};
  }

  Outcome<> write(FileName file, std::uint64_t offset, Bytes bytes) override {
    if (cipher_ == nullptr) {
      return inner_.write(file, offset, bytes);
    }
    std::vector<std::uint8_t> sealed(bytes.begin(), bytes.end());
    TERNMQ_TRY(transform(file, offset, sealed, true));
    return inner_.write(file, offset, sealed);
  }

  Outcome<> flush(FileName file) override { return inner_.flush(file); }
  Outcome<> write_back(FileName file) override { return inner_.write_back(file); }
  Span span(FileName file) override { return inner_.span(file); }
  Outcome<> keep(FileName file, Span wanted) override { return inner_.keep(file, wanted); }
  Room room() override { return inner_.room(); }
  void set_aside(std::uint64_t bytes) override { inner_.set_aside(bytes); }

  Outcome<> encrypt(FileName file, std::uint64_t offset, MutableBytes bytes) override {
    return cipher_ != nullptr ? transform(file, offset, bytes, true) : Outcome<>{};
  }

 private:
  // A block's tweak is its number and then its file's, 64 bits each.
  Outcome<> transform(FileName file, std::uint64_t offset, MutableBytes bytes, bool encrypts) {
    const tls::Owned<EVP_CIPHER_CTX> context(EVP_CIPHER_CTX_new());
    bool works = context != nullptr &&
                 EVP_CipherInit_ex2(context.get(), cipher_.get(), key_.data(), nullptr, encrypts ? 1 : 0, nullptr) == 1;
    for (std::size_t at = 0; works && at < bytes.size(); at += block_bytes) {
      std::array<std::uint8_t, 16> tweak{};
      fields::write(fields::write(tweak.data(), (offset + at) / block_bytes), file);
      int size = 0;
      works = EVP_CipherInit_ex2(context.get(), nullptr, nullptr, tweak.data(), -1, nullptr) == 1 &&
              EVP_CipherUpdate(context.get(), &bytes[at], &size, &bytes[at], block_bytes) == 1;
    }
    return works ? Outcome<>{} : fail("libcrypto cannot do AES-XTS");
  }

  Volume& inner_;
  tls::Owned<EVP_CIPHER> cipher_;
  std::array<std::uint8_t, 64> key_{};
};

Outcome<std::optional<Envelope>> read_envelope(Volume& volume) {
  std::vector<std::uint8_t> block(block_bytes);
  if (volume.span(FileName::envelope).empty()) {
    return std::nullopt;
  }
  TERNMQ_TRY(volume.read(FileName::envelope, 0, block));
  const auto envelope = from_block<Envelope>(block);
  return envelope && envelope->magic == Envelope{}.magic ? envelope : std::nullopt;
}

Outcome<> compare(const Envelope& found, const Envelope& wanted) {
  if (!is_known_version(found.version)) {
    return std::unexpected(other_version("ternmq store", found.version, store_version));
  }
  if (found.is_encrypted != wanted.is_encrypted) {
    return fail(found.is_encrypted ? "it is encrypted, and no key was given"
                                   : "it is not encrypted, and a key was given; ternmq-ctl disk migrate --new-key "
                                     "makes an encrypted copy");
  }
  return found.key_check == wanted.key_check ? Outcome<>{} : fail("it is encrypted with another key");
}

}  // namespace

std::optional<DiskKey> parse_disk_key(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  constexpr std::string_view blanks{" \t\r\n\0", 5};  // A key that is read from a raw disk is padded with zeros.
  text.remove_prefix(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(blanks)));
  text = text.substr(0, text.find_last_not_of(blanks) + 1);
  DiskKey key{};
  if (!text.starts_with(disk_key_prefix) || text.size() != disk_key_prefix.size() + 2 * key.size()) {
    return std::nullopt;
  }
  for (std::size_t at = 0; at < key.size(); ++at) {
    const auto byte = parse_number<std::uint8_t>(text.substr(disk_key_prefix.size() + 2 * at, 2), 16);
    if (!byte) {
      return std::nullopt;
    }
    key[at] = *byte;
  }
  return key;
}

bool is_encrypted(Volume& volume) {
  return read_envelope(volume).value_or(std::nullopt).value_or(Envelope{}).is_encrypted;
}

Outcome<std::unique_ptr<Volume>> unwrap(Volume& volume, const std::optional<DiskKey>& key) {
  auto unwrapped = std::make_unique<EncryptingVolume>(volume);
  Envelope wanted{.is_encrypted = key.has_value()};
  if (key && !(unwrapped->take_key(*key) &&
               derive(*key, "ternmq disk check", {reinterpret_cast<std::uint8_t*>(&wanted.key_check), 8}))) {
    return fail("libcrypto cannot do AES-XTS");
  }
  const auto found = read_envelope(volume);
  TERNMQ_TRY(found);
  // An unencrypted volume may still become encrypted while it is empty.
  const bool takes_key = *found && !(*found)->is_encrypted && key && volume.span(FileName::control).empty() &&
                         volume.span(FileName::backup_a).empty() && is_known_version((*found)->version);
  if (*found && !takes_key) {
    TERNMQ_TRY(compare(**found, wanted));
    return unwrapped;
  }
  // A lost envelope is rewritten only if the key decrypts the manifest or a backup, or there is no manifest yet.
  const auto manifest = read_manifest(*unwrapped);
  TERNMQ_TRY(manifest);
  const auto backups = find_backups(*unwrapped);
  TERNMQ_TRY(backups);
  if (manifest->newest || !backups->empty() || volume.span(FileName::control).empty()) {
    TERNMQ_TRY(volume.write_and_flush(FileName::envelope, 0, to_block(wanted)));
  }
  return unwrapped;
}

}  // namespace ternmq::storage
