// Where a store is: a data directory or a disk image. Failures are exceptions.
#pragma once
#include <stdexcept>

#include "daemon/storage/image_file.hpp"
#include "daemon/storage/storage_threads.hpp"
#include "daemon/storage/worker_process.hpp"
#include "storage/disk/disk_volume.hpp"
#include "storage/volume/shadow_volume.hpp"

namespace ternmq::ctl {

// Returns the value, or throws the error prefixed with `subject`.
template <typename Value>
Value must(storage::Outcome<Value> outcome, const std::string& subject) {
  if (!outcome) {
    throw std::runtime_error((subject.empty() ? "" : subject + ": ") + outcome.error().text);
  }
  if constexpr (!std::is_void_v<Value>) {
    return std::move(*outcome);
  }
}

[[nodiscard]] std::uint64_t random_number();
void require_new(const std::string& path);
// Makes a sparse file with an empty ternmq disk in it.
void create_image(const std::string& path, storage::Geometry geometry, std::optional<storage::Guid> seed = {});

// A read-only store is opened through a `ShadowVolume`, so that recovery writes only to memory.
class StoreLocation final : private LogSink {
 public:
  StoreLocation(std::string its_path, host::Use use, const std::optional<storage::DiskKey>& key);

  [[nodiscard]] storage::Volume& volume() const { return is_backup() ? *backup_view_ : *volume_; }
  // Whether this is a copy made by `disk backup`. Those are read-only.
  [[nodiscard]] bool is_backup() const { return backup_view_ != nullptr; }
  [[nodiscard]] storage::Room room() const { return raw_->room(); }
  // Recovers the store as a broker would, and prints any warnings. Nothing is expired.
  storage::Engine& engine();
  // Submits the query, and runs the engine until it is answered.
  [[nodiscard]] StoreReply ask(decltype(StoreQuery::what) question);

  std::string path;
  // Only an image has these.
  std::unique_ptr<storage::BlockDevice> device;
  std::optional<storage::Layout> layout;
  storage::DiskVolume* disk_volume = nullptr;

 private:
  [[nodiscard]] bool wants(LogLevel level) const override { return level >= LogLevel::warning; }
  void write(LogLevel level, std::string_view line) override;

  std::unique_ptr<storage::Volume> raw_;
  std::unique_ptr<storage::ShadowVolume> shadow_;
  std::unique_ptr<storage::Volume> volume_;
  std::unique_ptr<storage::Volume> backup_view_;
  config::Config config_;
  host::StorageThreads host_{[](ShardIndex) {}};
  host::WorkerProcess worker_;
  std::unique_ptr<storage::Engine> engine_;
  BatchSeq last_mark_ = 0;
};

}  // namespace ternmq::ctl
