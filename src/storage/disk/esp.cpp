#include "storage/disk/esp.hpp"

#include <algorithm>
#include <vector>

#include "base/fields.hpp"

namespace ternmq::storage {
namespace {

// These offsets work for both sector sizes. Microsoft's FAT specification describes the fields.
constexpr std::size_t cluster_bytes = block_bytes;
constexpr std::size_t table_at = 4 * kib;
constexpr std::size_t table_bytes = 16 * kib;
constexpr std::size_t root_at = table_at + 2 * table_bytes;
constexpr std::size_t root_entries = 512;
constexpr std::size_t entry_bytes = 32;
constexpr std::size_t clusters_at = root_at + root_entries * entry_bytes;
constexpr std::uint16_t first_cluster = 2;  // It holds GRUB's environment block.
constexpr std::size_t choice_bytes = 1024;
constexpr std::string_view choice_heading = "# GRUB Environment Block\n";

class FatImage {
 public:
  explicit FatImage(std::uint32_t sector_bytes) : bytes(clusters_at) {
    const auto sectors = [&](std::uint64_t size) { return static_cast<std::uint16_t>(size / sector_bytes); };
    put_text(0, "\xEB\x3C\x90ternmq  ");
    put(11, static_cast<std::uint16_t>(sector_bytes), static_cast<std::uint8_t>(sectors(cluster_bytes)),
        sectors(table_at), std::uint8_t{2}, std::uint16_t{root_entries}, sectors(esp_bytes), std::uint8_t{0xF8},
        sectors(table_bytes), std::uint16_t{32}, std::uint16_t{2}, 0U,
        sector_bytes == 512 ? static_cast<std::uint32_t>(esp_bytes / 512) : 0U, std::uint16_t{0x80}, std::uint8_t{0x29},
        0x7E27'0001U);
    put_text(43, "NO NAME    FAT16   \xF4\xEB\xFD");
    put(510, std::uint16_t{0xAA55});
    link(0, 0xFFF8);
    link(1, 0xFFFF);
  }

  // Returns the first cluster.
  std::uint16_t add_clusters(Bytes content) {
    const std::uint16_t first = next_cluster();
    bytes.insert(bytes.end(), content.begin(), content.end());
    bytes.resize(std::max(offset_of(first) + cluster_bytes, round_up(bytes.size(), cluster_bytes)));
    for (std::uint16_t cluster = first; cluster < next_cluster(); ++cluster) {
      link(cluster, static_cast<std::uint16_t>(cluster + 1 < next_cluster() ? cluster + 1 : 0xFFFF));
    }
    return first;
  }

  // The directory 0 is the root. A name is 8 letters and 3, padded with spaces.
  void add_file(std::uint16_t directory, std::string_view name, Bytes content) {
    add_entry(directory, name, 0x20, add_clusters(content), content.size());
  }

  std::uint16_t add_directory(std::uint16_t parent, std::string_view name) {
    const std::uint16_t own = add_clusters({});
    add_entry(parent, name, 0x10, own, 0);
    add_entry(own, ".          ", 0x10, own, 0);
    add_entry(own, "..         ", 0x10, parent, 0);
    return own;
  }

  std::vector<std::uint8_t> bytes;

 private:
  static std::size_t offset_of(std::uint16_t cluster) {
    return clusters_at + (cluster - first_cluster) * cluster_bytes;
  }
  [[nodiscard]] std::uint16_t next_cluster() const {
    return static_cast<std::uint16_t>(first_cluster + (bytes.size() - clusters_at) / cluster_bytes);
  }

  template <typename... Numbers>
  void put(std::size_t offset, Numbers... numbers) {
    std::uint8_t* at = &bytes[offset];
    ((at = fields::write(at, numbers)), ...);
  }
  void put_text(std::size_t offset, std::string_view text) { copy_bytes(&bytes[offset], to_bytes(text)); }

  void link(std::uint16_t cluster, std::uint16_t next) {
    put(table_at + 2 * std::size_t{cluster}, next);
    put(table_at + table_bytes + 2 * std::size_t{cluster}, next);
  }

  void add_entry(std::uint16_t directory, std::string_view name, std::uint8_t attributes, std::uint16_t cluster,
                 std::size_t size) {
    constexpr std::uint16_t new_year_2000 = 20 << 9 | 1 << 5 | 1;
    std::size_t at = directory == 0 ? root_at : offset_of(directory);
    while (bytes[at] != 0) {
      at += entry_bytes;
    }
    put_text(at, name);
    put(at + 11, attributes);
    put(at + 24, new_year_2000, cluster, static_cast<std::uint32_t>(size));
  }
};

char system_after(std::string_view block, std::string_view key) {
  const std::size_t at = block.find(key);
  const char letter = at != std::string_view::npos && at + key.size() < block.size() ? block[at + key.size()] : '\0';
  return letter == 'a' || letter == 'b' ? letter : '\0';
}

}  // namespace

Outcome<> Esp::format(std::uint32_t sector_bytes, Bytes x86_program, Bytes arm_program, Bytes script) const {
  if (x86_program.size() + arm_program.size() + script.size() > esp_bytes - mib) {
    return fail("the boot loader is too large for the EFI system partition");
  }
  FatImage image(sector_bytes);
  image.add_file(0, "GRUBENV    ", std::vector<std::uint8_t>(choice_bytes, '#'));
  image.add_file(0, "GRUB    CFG", script);
  const std::uint16_t boot = image.add_directory(image.add_directory(0, "EFI        "), "BOOT       ");
  image.bytes.reserve(image.bytes.size() + x86_program.size() + arm_program.size() + 2 * cluster_bytes);
  image.add_file(boot, "BOOTX64 EFI", x86_program);
  if (!arm_program.empty()) {
    image.add_file(boot, "BOOTAA64EFI", arm_program);
  }
  return device.write(start, image.bytes);
}

Outcome<std::optional<BootChoice>> Esp::read_choice() const {
  std::vector<std::uint8_t> block(block_bytes);
  TERNMQ_TRY(device.read(start + clusters_at, block));
  const std::string_view text = to_text(block).substr(0, choice_bytes);
  const BootChoice choice{system_after(text, "\ngood="), system_after(text, "\ntrial="), text.contains("\nsigned=1")};
  return text.starts_with(choice_heading) && choice.good != 0 ? std::optional{choice} : std::nullopt;
}

Outcome<> Esp::write_choice(BootChoice choice) const {
  std::string text = std::string(choice_heading) + "good=" + choice.good + "\ntrial=";
  text += choice.trial != 0 ? std::string{choice.trial, '\n'} : "\n";
  text += choice.is_signed ? "signed=1\n" : "";
  text.resize(choice_bytes, '#');
  text.resize(block_bytes);
  TERNMQ_TRY(device.write(start + clusters_at, to_bytes(text)));
  return device.flush();
}

}  // namespace ternmq::storage
