#include "storage/disk/installation.hpp"

#include <algorithm>

#include "storage/disk/tar.hpp"
#include "storage/volume/checksum.hpp"

namespace ternmq::storage {
namespace {

constexpr std::string_view configuration_name = "ternmq.config";
constexpr std::size_t configuration_bytes_max = 4 * mib;
constexpr std::size_t copy_step_bytes = 256 * kib;

// The offsets at which boot.img and core.img's first sector store the sector to load next.
constexpr std::size_t core_sector_at = 0x5C;
constexpr std::size_t rest_sector_at = 500;

// Writes in large steps, and reads each back.
class CheckedWriter {
 public:
  CheckedWriter(BlockDevice& device, std::uint64_t start) : device_(device), at_(start) {}

  Outcome<> add(Bytes bytes) {
    while (!bytes.empty()) {
      const Bytes piece = bytes.first(std::min(bytes.size(), copy_step_bytes - held_.size()));
      held_.insert(held_.end(), piece.begin(), piece.end());
      bytes = bytes.subspan(piece.size());
      if (held_.size() == copy_step_bytes) {
        TERNMQ_TRY(finish());
      }
    }
    return {};
  }

  Outcome<> finish() {
    held_.resize(round_up(held_.size(), block_bytes));
    const std::uint32_t crc = crc_of(held_);
    TERNMQ_TRY(device_.write(at_, held_));
    TERNMQ_TRY(device_.read(at_, held_));
    const bool is_same = crc_of(held_) == crc;
    at_ += held_.size();
    held_.clear();
    return is_same ? Outcome<>{} : fail("the disk does not read back what was written");
  }

 private:
  BlockDevice& device_;
  std::uint64_t at_;
  std::vector<std::uint8_t> held_;
};

}  // namespace

bool System::is_signed() const { return !tar::find(loader, "signed").empty(); }

// It is the archive's first member.
Outcome<std::vector<std::uint8_t>> Installation::read_configuration(char system) const {
  std::vector<std::uint8_t> bytes(block_bytes);
  TERNMQ_TRY(device.read(place_of(system).begin, bytes));
  const auto member = tar::read_header(bytes);
  if (!member || member->name != configuration_name || member->size > configuration_bytes_max) {
    return fail("the installed system's configuration cannot be found");
  }
  bytes.resize(round_up(member->whole_bytes(), block_bytes));
  TERNMQ_TRY(device.read(place_of(system).begin, bytes));
  bytes.erase(bytes.begin(), bytes.begin() + tar::header_bytes);
  bytes.resize(member->size);
  return bytes;
}

Outcome<> Installation::write_system(char name, const System& system) const {
  const std::array<std::pair<std::string_view, Bytes>, 4> members{
      {{configuration_name, system.configuration},
       {"ternmq.kernel", system.kernels[0]},
       {"aarch64.kernel", system.kernels[1]},
       {"system.cfg", tar::find(system.loader, "system.cfg")}}};
  std::uint64_t bytes = mib;
  for (const auto& member : members) {
    bytes += member.second.size();
  }
  if (bytes > place_of(name).size()) {
    return fail("the system is too large for its partition");
  }
  const std::vector<std::uint8_t> zeros(2 * tar::header_bytes);
  CheckedWriter writer(device, place_of(name).begin);
  for (const auto& [member_name, content] : members) {
    TERNMQ_TRY(writer.add(tar::make_header({member_name, content.size()})));
    TERNMQ_TRY(writer.add(content));
    TERNMQ_TRY(writer.add(Bytes(zeros).first(round_up(content.size(), tar::header_bytes) - content.size())));
  }
  TERNMQ_TRY(writer.add(zeros));
  TERNMQ_TRY(writer.finish());
  return device.flush();
}

Outcome<> Installation::write_loader(Bytes loader) const {
  const Bytes boot = tar::find(loader, "boot.img");
  const Bytes core = tar::find(loader, "core.img");
  const Span place = layout.span_of(Partition::bios_boot);
  if (boot.size() != 512 || core.size() < 512 || core.size() > place.size()) {
    return fail("the image's boot loader is damaged");
  }
  const std::uint64_t sector = place.begin / layout.sector_bytes();
  std::vector<std::uint8_t> bytes(core.begin(), core.end());
  bytes.resize(round_up(bytes.size(), block_bytes));
  fields::write(&bytes[rest_sector_at], sector + 1);
  TERNMQ_TRY(device.write(place.begin, bytes));
  bytes = protective_mbr(boot, layout.sector_bytes());
  fields::write(&bytes[core_sector_at], sector);
  TERNMQ_TRY(device.write(0, bytes));
  TERNMQ_TRY(esp().format(layout.sector_bytes(), tar::find(loader, "BOOTX64.EFI"), tar::find(loader, "BOOTAA64.EFI"),
                          tar::find(loader, "disk.cfg")));
  return device.flush();
}

Outcome<> Installation::install(const System& system) const {
  if (std::ranges::all_of(system.kernels, &Bytes::empty) || tar::find(system.loader, "system.cfg").empty()) {
    return fail("the image has no system to install");
  }
  const auto before = choice();
  TERNMQ_TRY(before);
  const char good = before->value_or(BootChoice{'b'}).good;
  const char other = good == 'a' ? 'b' : 'a';
  if (!*before || (*before)->is_signed || system.is_signed()) {
    TERNMQ_TRY(write_system(other, system));
    TERNMQ_TRY(write_loader(system.loader));
    return esp().write_choice({.good = other, .is_signed = system.is_signed()});
  }
  TERNMQ_TRY(esp().write_choice({good}));
  TERNMQ_TRY(write_system(other, system));
  return esp().write_choice({good, other});
}

}  // namespace ternmq::storage
