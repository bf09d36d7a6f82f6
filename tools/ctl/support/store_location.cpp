#include "ctl/support/store_location.hpp"

#include <filesystem>

#include "base/text.hpp"
#include "storage/database/backup_view.hpp"

namespace ternmq::ctl {

using namespace storage;
using host::Use;

std::uint64_t random_number() {
  std::uint64_t number = 0;
  host::StorageThreads({}).fill_random({reinterpret_cast<std::uint8_t*>(&number), sizeof(number)});
  return number;
}

void require_new(const std::string& path) {
  if (std::filesystem::exists(std::filesystem::symlink_status(path))) {
    throw std::runtime_error(quote(path) + " exists; choose another name");
  }
}

void create_image(const std::string& path, Geometry geometry, std::optional<Guid> seed) {
  const auto device = must(host::open_image(path, Use::create, geometry), path);
  if (const auto layout = Layout::create(*device, seed.value_or(Guid{random_number(), random_number()})); !layout) {
    std::filesystem::remove(path);
    throw std::runtime_error(path + ": " + layout.error().text);
  }
}

StoreLocation::StoreLocation(std::string its_path, Use use, const std::optional<DiskKey>& key)
    : path(std::move(its_path)) {
  if (std::error_code missing;
      std::filesystem::is_directory(path, missing) || !std::filesystem::exists(path, missing)) {
    raw_ = must(host::open_data_directory(path, use), path);
  } else {
    device = must(host::open_image(path, std::min(use, Use::write)), path);
    layout = must(Layout::find(*device), path);
    if (!layout) {
      throw std::runtime_error(
          fmt::format("{}: it is not a ternmq disk: it holds {}", path, describe_foreign(*device)));
    }
    auto opened = must(DiskVolume::open(*device, *layout, *this), path);
    disk_volume = opened.get();
    raw_ = std::move(opened);
  }
  if (use < Use::write) {
    shadow_ = std::make_unique<ShadowVolume>(*raw_);
  }
  volume_ = must(unwrap(shadow_ != nullptr ? *shadow_ : *raw_, key), path);
  if (use < Use::write) {
    backup_view_ = must(view_backup(*volume_), path);
  }
  config_.storage.backup_interval_s = 0;
  config_.storage.scrub_bytes_per_s = 0;
  config_.storage.disk_percent_max = 100;
  config_.telemetry = {.retention_s = UINT32_MAX, .retention_bytes = UINT64_MAX};
}

Engine& StoreLocation::engine() {
  if (engine_ == nullptr) {
    engine_ = must(open_engine({volume(), worker_, host_, *this, config_, 1, path}), path);
  }
  return *engine_;
}

StoreReply StoreLocation::ask(decltype(StoreQuery::what) question) {
  engine().submit(std::make_unique<StoreBatch>(
      StoreBatch{.mark = ++last_mark_, .is_awaited = true, .queries = {StoreQuery{1, std::move(question)}}}));
  for (;;) {
    std::ignore = engine().step(Task::committer);
    std::ignore = engine().step(Task::maintenance);
    if (const auto reply = engine().take_reply(0)) {
      return std::move(*reply);
    }
  }
}

void StoreLocation::write(LogLevel /*level*/, std::string_view line) { fmt::print(stderr, "{}\n", line); }

}  // namespace ternmq::ctl
