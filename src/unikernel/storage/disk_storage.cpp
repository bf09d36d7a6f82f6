#include "unikernel/storage/disk_storage.hpp"

#include <openssl/rand.h>

#include "base/text.hpp"
#include "storage/disk/disk_volume.hpp"
#include "storage/disk/installation.hpp"
#include "unikernel/sys/image_config.hpp"
#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {

using namespace storage;

// A ticket lock: callers are served in order, so a busy maintenance task delays a commit by at most one call.
template <typename Call>
auto DiskStorage::with_disk_lock(Call call) {
  if (const std::uint64_t ticket = tickets_issued_++; ticket != tickets_served_) {
    fibers_.wait_until([&] { return ticket == tickets_served_; }, never);
  }
  auto result = call();
  ++tickets_served_;
  return result;
}

class DiskStorage::SharedVolume final : public Volume {
 public:
  explicit SharedVolume(DiskStorage& owner) : owner_(owner), inner_(*owner.raw_volume_) {}

  Outcome<> read(FileName file, std::uint64_t offset, MutableBytes out) override {
    return owner_.with_disk_lock([&] { return inner_.read(file, offset, out); });
  }
  Outcome<> write(FileName file, std::uint64_t offset, Bytes bytes) override {
    return owner_.with_disk_lock([&] { return inner_.write(file, offset, bytes); });
  }
  Outcome<> flush(FileName file) override {
    return owner_.with_disk_lock([&] { return inner_.flush(file); });
  }
  Span span(FileName file) override { return inner_.span(file); }
  Outcome<> keep(FileName file, Span wanted) override {
    return owner_.with_disk_lock([&] { return inner_.keep(file, wanted); });
  }
  Room room() override {
    return owner_.with_disk_lock([&] { return inner_.room(); });
  }

 private:
  DiskStorage& owner_;
  Volume& inner_;
};

std::unique_ptr<DiskStorage> DiskStorage::open(Disks& disks, Fibers& fibers, const config::Config& config,
                                               std::uint32_t shard_count, ConsoleLog& log) {
  if (!config.storage.enabled) {
    log.announce("storage is off, so no data survives a restart");
    if (!boot_option("trial")) {  // An update on trial still needs the disk, to be confirmed.
      return nullptr;
    }
  }
  // An unreadable disk may be ours, and serving without it would acknowledge messages that are not stored.
  for (const Disk& disk : disks.all) {
    if (!disk.fault.empty()) {
      kernel::refuse(fmt::format("{}: {}", disk.describe(), disk.fault));
    }
  }
  const auto is_ours = [](const Disk& it) { return it.layout.has_value(); };
  const auto disk = std::ranges::find_if(disks.all, is_ours);
  if (disk == disks.all.end()) {
    if (boot_option("system=")) {
      kernel::refuse(fmt::format("there is no driver for the disk that it booted from; attach it as {}", disk_kinds));
    }
    log.announce("no ternmq disk is attached, so no data survives a restart");
    return nullptr;
  }
  if (std::ranges::count_if(disks.all, is_ours) > 1) {
    kernel::refuse(several_disks_text);
  }
  auto made = std::make_unique<DiskStorage>(*disk, fibers, log);
  if (!config.storage.enabled) {
    fibers.add([it = made.get()] { it->run(Task::maintenance); });
    return made;
  }
  const Outcome<> started = made->start(disks.key, config, shard_count);
  log.write_all();
  if (!started) {
    kernel::refuse(fmt::format("{}: {}", disk->describe(), started.error().text));
  }
  log.announce(fmt::format("storage is on {}{}", disk->describe(), disks.key ? ", encrypted" : ""));
  return made;
}

Outcome<> DiskStorage::start(const std::optional<DiskKey>& key, const config::Config& config,
                             std::uint32_t shard_count) {
  if (disk_.device->geometry().is_read_only) {
    return fail("it is read-only");
  }
  TERNMQ_TRY(take(DiskVolume::open(*disk_.device, *disk_.layout, log_), raw_volume_));
  shared_volume_ = std::make_unique<SharedVolume>(*this);
  TERNMQ_TRY(take(unwrap(*shared_volume_, key), volume_));
  TERNMQ_TRY(take(open_engine({*volume_, worker_, *this, log_, config, shard_count, "IMAGE"}), engine_));
  for (const Task task : {Task::committer, Task::maintenance}) {
    fibers_.add([this, task] { run(task); });
  }
  return {};
}

void DiskStorage::run(Task task) {
  std::atomic<bool>& is_woken = is_woken_[std::to_underlying(task)];
  const Fibers::Condition was_woken = [&] { return is_woken.load(); };
  for (;;) {
    is_woken.store(false);
    if (task == Task::maintenance && std::exchange(is_ready_, false)) {
      confirm_trial();
    }
    const RunTime due = engine_ != nullptr ? engine_->step(task) : never;
    if (is_woken.load() || due <= kernel::run_time()) {
      fibers_.yield();
    } else {
      fibers_.wait_until(was_woken, due);
    }
  }
}

void DiskStorage::confirm_trial() {
  const std::string_view system = boot_option("system=").value_or("");
  if (!boot_option("trial") || system.size() != 1) {
    return;
  }
  const Outcome<> confirmed =
      with_disk_lock([&] { return Installation{*disk_.device, *disk_.layout}.confirm(system.front()); });
  if (confirmed) {
    log_.print(LogLevel::notice, "the update works, and boots from now on");
  } else {
    log_.print(LogLevel::error, "the update works, but the old system will boot again: {}", confirmed.error().text);
  }
}

Now DiskStorage::now() { return kernel::clocks_at(kernel::run_time()); }

void DiskStorage::fill_random(MutableBytes out) {
  TERNMQ_ASSERT(RAND_bytes(out.data(), static_cast<int>(out.size())) == 1);
}

// The first shard needs no wake-up: its turn runs right after the fibers.
void DiskStorage::wake_shard(ShardIndex shard) {
  if (shard != 0) {
    kernel::wake(abi::Program::broker, shard);
  }
}

void DiskStorage::wake_task(Task task) {
  if (!is_woken_[std::to_underlying(task)].exchange(true) && kernel::this_cpu() != 0) {
    kernel::wake(abi::Program::broker, 0);
  }
}

}  // namespace ternmq::unikernel
