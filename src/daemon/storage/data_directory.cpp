#include "daemon/storage/data_directory.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/text.hpp"
#include "daemon/os/descriptor.hpp"

namespace ternmq::host {
namespace {

using namespace storage;

constexpr std::size_t open_segments_max = 8;  // Of one file.

std::string segment_name(FileName file, std::uint64_t index) { return fmt::format("{}.{:08}", name_of(file), index); }

// Reserves disk space against other programs: a preallocated file that shrinks when a write finds the disk full.
class ReserveFile {
 public:
  explicit ReserveFile(int directory) : directory_(directory) {}

  [[nodiscard]] std::uint64_t bytes() const {
    struct stat facts{};
    return fstatat(directory_, name, &facts, AT_SYMLINK_NOFOLLOW) == 0
               ? static_cast<std::uint64_t>(std::min(facts.st_size, facts.st_blocks * 512))
               : 0;
  }

  void want(std::uint64_t bytes) {
    wanted_bytes_.store(bytes);
    refill();
  }

  // Best effort: the disk may lack the space, and some file systems have no fallocate.
  void refill() {
    const std::scoped_lock lock(mutex_);
    const std::uint64_t had = bytes();
    struct statvfs facts{};
    if (had >= wanted_bytes_.load() || fstatvfs(directory_, &facts) != 0) {
      return;
    }
    const std::uint64_t size = std::min(wanted_bytes_.load(), had + facts.f_bavail * facts.f_frsize / mib * mib);
    if (const Descriptor file = open(O_CREAT); file && size > had) {
      std::ignore = fallocate(file.get(), 0, 0, static_cast<off_t>(size));
    }
  }

  // False if nothing is left.
  bool release_some() {
    const std::scoped_lock lock(mutex_);
    const std::uint64_t had = bytes();
    const Descriptor file = open(0);
    return had != 0 && file && ftruncate(file.get(), static_cast<off_t>(had - std::min(had, step_bytes))) == 0;
  }

 private:
  static constexpr const char* name = ".reserve";
  static constexpr std::uint64_t step_bytes = 256 * kib;

  [[nodiscard]] Descriptor open(int flags) const {
    return Descriptor(openat(directory_, name, O_WRONLY | O_NOFOLLOW | O_CLOEXEC | flags, 0600));
  }

  int directory_;
  std::mutex mutex_;
  std::atomic<std::uint64_t> wanted_bytes_ = 0;
};

class DataDirectory final : public Volume {
 public:
  DataDirectory(Descriptor directory, bool writes) : directory_(std::move(directory)), writes_(writes) {}

  // Registers an existing file. False if the name is not that of a segment.
  bool adopt(std::string_view name, std::uint64_t size) {
    const auto* const known = std::ranges::find(file_names, name.substr(0, name.find('.')));
    const auto index = parse_number<std::uint64_t>(name.substr(name.find('.') + 1));
    const auto file = static_cast<FileName>(known - file_names.begin());
    if (known == file_names.end() || !index || segment_name(file, *index) != name) {
      return false;
    }
    of(file).sizes[*index] = std::min<std::uint64_t>(round_up(size, block_bytes), segment_bytes);
    return true;
  }

  // A killed broker may have left unflushed writes, in segments that our own flushes would not cover.
  Outcome<> flush_leftovers() {
    for (const FileName file : {FileName::envelope, FileName::control, FileName::database, FileName::wal,
                                FileName::backup_a, FileName::backup_b, FileName::journal, FileName::telemetry}) {
      const bool is_log = file == FileName::journal || file == FileName::telemetry;
      std::size_t left = of(file).sizes.size();
      for (const auto& [index, size] : of(file).sizes) {
        if (left-- <= 2 || !is_log) {
          TERNMQ_TRY(segment(file, index, true));
        }
      }
      of(file).has_new_segment = true;
      TERNMQ_TRY(flush(file));
    }
    return {};
  }

  Outcome<> read(FileName file, std::uint64_t offset, MutableBytes out) override {
    return with_retries([&] { return read_once(file, offset, out); });
  }

  Outcome<> read_once(FileName file, std::uint64_t offset, MutableBytes out) {
    for (std::size_t size = 0; !out.empty(); offset += size, out = out.subspan(size)) {
      size = std::min(out.size(), segment_bytes - offset % segment_bytes);
      const auto handle = segment(file, offset / segment_bytes, false);
      TERNMQ_TRY(handle);
      if (*handle == nullptr) {
        std::ranges::fill(out.first(size), 0);
      } else if (const int error = read_at((*handle)->get(), offset % segment_bytes, out.first(size))) {
        return system_fault("cannot read " + segment_name(file, offset / segment_bytes), error);
      }
    }
    return {};
  }

  Outcome<> write(FileName file, std::uint64_t offset, Bytes bytes) override {
    Outcome<> written = with_retries([&] { return write_once(file, offset, bytes); });
    while (!written && written.error().cause == Fault::Cause::no_room && reserve_file_.release_some()) {
      written = write_once(file, offset, bytes);
    }
    return written;
  }

  Outcome<> write_once(FileName file, std::uint64_t offset, Bytes bytes) {
    for (std::size_t size = 0; !bytes.empty(); offset += size, bytes = bytes.subspan(size)) {
      size = std::min(bytes.size(), segment_bytes - offset % segment_bytes);
      const auto handle = segment(file, offset / segment_bytes, true);
      TERNMQ_TRY(handle);
      if (const int error = write_at((*handle)->get(), offset % segment_bytes, bytes.first(size))) {
        return system_fault("cannot write " + segment_name(file, offset / segment_bytes), error);
      }
      const std::scoped_lock lock(of(file).mutex);
      std::uint64_t& known = of(file).sizes[offset / segment_bytes];
      known = std::max(known, offset % segment_bytes + size);
    }
    return {};
  }

  Outcome<> flush(FileName file) override {
    File& state = of(file);
    std::vector<Handle> written;
    std::unique_lock lock(state.mutex);
    for (auto& [index, open] : state.open) {
      if (std::exchange(open.is_written, false)) {
        written.push_back(open.handle);
      }
    }
    int error = std::exchange(state.error, 0);
    lock.unlock();
    for (const Handle& handle : written) {
      error = fdatasync(handle->get()) != 0 ? errno : error;
    }
    if (state.has_new_segment && error == 0) {
      error = fsync(directory_.get()) != 0 ? errno : 0;
      state.has_new_segment = error != 0;
    }
    if (error == ENOSPC || error == EDQUOT) {  // Some file systems report this only at a flush. The writer retries.
      reserve_file_.release_some();
    }
    return error == 0 ? Outcome<>{} : system_fault(fmt::format("cannot flush the file {}", name_of(file)), error);
  }

  Outcome<> write_back(FileName file) override {
    const std::scoped_lock lock(of(file).mutex);
    for (const auto& [index, open] : of(file).open) {
      if (open.is_written) {
        sync_file_range(open.handle->get(), 0, 0, SYNC_FILE_RANGE_WRITE);
      }
    }
    return {};
  }

  Span span(FileName file) override {
    const std::scoped_lock lock(of(file).mutex);
    const auto& sizes = of(file).sizes;
    return sizes.empty() ? Span{}
                         : Span{sizes.begin()->first * segment_bytes,
                                sizes.rbegin()->first * segment_bytes + sizes.rbegin()->second};
  }

  Outcome<> keep(FileName file, Span wanted) override {
    std::vector<std::uint64_t> unwanted;
    std::unique_lock lock(of(file).mutex);
    for (const auto& [index, size] : of(file).sizes) {
      if (wanted.empty() || (index + 1) * segment_bytes <= wanted.begin || index * segment_bytes >= wanted.end) {
        unwanted.push_back(index);
      }
    }
    lock.unlock();
    for (const std::uint64_t index : unwanted) {
      if (unlinkat(directory_.get(), segment_name(file, index).c_str(), 0) != 0 && errno != ENOENT) {
        return system_fault("cannot delete " + segment_name(file, index), errno);
      }
      lock.lock();
      of(file).sizes.erase(index);
      const auto closed_without_the_lock = of(file).open.extract(index);
      lock.unlock();
    }
    if (!unwanted.empty()) {  // Reserve the freed space before other programs take it.
      reserve_file_.refill();
    }
    return {};
  }

  Room room() override {
    struct statvfs facts{};
    const bool is_known = fstatvfs(directory_.get(), &facts) == 0 && facts.f_blocks != 0;
    const std::uint64_t aside = reserve_file_.bytes();
    return is_known ? Room{facts.f_bavail * facts.f_frsize + aside, facts.f_blocks * facts.f_frsize, true, aside}
                    : Room{1ULL << 40, 1ULL << 40};
  }

  void set_aside(std::uint64_t bytes) override { reserve_file_.want(writes_ ? bytes : 0); }

 private:
  using Handle = std::shared_ptr<Descriptor>;

  struct Open {
    Handle handle;
    std::uint64_t used_at = 0;
    bool is_written = false;
  };
  struct File {
    std::mutex mutex;
    std::map<std::uint64_t, std::uint64_t> sizes;
    std::map<std::uint64_t, Open> open;
    std::uint64_t uses = 0;
    int error = 0;                 // From flushing a segment in order to close it. The next `flush` reports it.
    bool has_new_segment = false;  // Only the file's writer looks at this.
  };

  File& of(FileName file) { return files_[static_cast<std::size_t>(file)]; }

  // Null if the segment is wanted for reading and does not exist.
  Outcome<Handle> segment(FileName file, std::uint64_t index, bool is_for_writing) {
    File& state = of(file);
    const std::scoped_lock lock(state.mutex);
    if (!state.open.contains(index)) {
      const bool is_new = !state.sizes.contains(index);
      if (is_new && !is_for_writing) {
        return nullptr;
      }
      close_oldest(state, is_for_writing);
      const int flags = (writes_ ? O_RDWR : O_RDONLY) | (is_new && writes_ ? O_CREAT : 0) | O_CLOEXEC;
      Descriptor descriptor(openat(directory_.get(), segment_name(file, index).c_str(), flags, 0600));
      if (!descriptor) {
        return system_fault("cannot open " + segment_name(file, index), errno);
      }
      state.open[index].handle = std::make_shared<Descriptor>(std::move(descriptor));
      if (is_new) {
        state.sizes[index] = 0;
        state.has_new_segment = true;
      }
    }
    Open& open = state.open[index];
    open.used_at = ++state.uses;
    open.is_written |= is_for_writing;
    return open.handle;
  }

  // Only the writer may close a segment that has unflushed writes.
  static void close_oldest(File& state, bool is_writer) {
    if (state.open.size() < open_segments_max) {
      return;
    }
    const auto oldest = std::ranges::min_element(
        state.open, {}, [](const auto& it) { return std::pair(it.second.is_written, it.second.used_at); });
    if (oldest->second.is_written && is_writer && fdatasync(oldest->second.handle->get()) != 0) {
      state.error = errno;
    }
    if (!oldest->second.is_written || is_writer) {
      state.open.erase(oldest);
    }
  }

  Descriptor directory_;
  bool writes_;
  ReserveFile reserve_file_{directory_.get()};
  std::array<File, file_names.size()> files_;
};

Outcome<> create(const std::string& path) {
  if (mkdir(path.c_str(), 0700) != 0) {
    return errno == EEXIST ? Outcome<>{} : system_fault("cannot create it", errno);
  }
  const Descriptor parent(::open((path + "/..").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return !parent || fsync(parent.get()) == 0 ? Outcome<>{} : system_fault("cannot flush its parent", errno);
}

// A service can often write nowhere else, so dynamic security's files may be here before the store is.
bool may_share_directory(std::string_view name) {
  return name == "lost+found" || name.starts_with('.') || name.ends_with(".json") || name.ends_with(".json.pw");
}

}  // namespace

int read_at(int descriptor, std::uint64_t offset, MutableBytes out) {
  while (!out.empty()) {
    const ssize_t size = pread(descriptor, out.data(), out.size(), static_cast<off_t>(offset));
    if (size <= 0) {
      std::ranges::fill(out, 0);
      return size == 0 ? 0 : errno;
    }
    offset += static_cast<std::size_t>(size);
    out = out.subspan(static_cast<std::size_t>(size));
  }
  return 0;
}

int write_at(int descriptor, std::uint64_t offset, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t size = pwrite(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (size <= 0) {
      return size == 0 ? ENOSPC : errno;
    }
    offset += static_cast<std::size_t>(size);
    bytes = bytes.subspan(static_cast<std::size_t>(size));
  }
  return 0;
}

std::unexpected<Fault> system_fault(std::string_view what, int error) {
  return fail(fmt::format("{}: {}", what, error_text(error)),
              error == ENOSPC || error == EDQUOT ? Fault::Cause::no_room : Fault::Cause::failed);
}

Outcome<std::unique_ptr<Volume>> open_data_directory(const std::string& path, Use use) {
  if (use == Use::create) {
    TERNMQ_TRY(create(path));
  }
  Descriptor directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory) {
    return system_fault("cannot open it", errno);
  }
  const bool writes = use >= Use::write;
  if (flock(directory.get(), (writes ? LOCK_EX : LOCK_SH) | LOCK_NB) != 0) {
    return errno == EWOULDBLOCK ? fail("a running ternmq or ternmq-ctl is using it", Fault::Cause::in_use)
                                : system_fault("cannot lock it", errno);
  }
  auto volume = std::make_unique<DataDirectory>(std::move(directory), writes);
  bool has_ours = false;
  std::string other;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    const std::string name = entry.path().filename();
    std::error_code unsized;
    if (const std::uint64_t size = entry.file_size(unsized); !unsized && volume->adopt(name, size)) {
      has_ours = true;
    } else if (!may_share_directory(name)) {
      other = std::max(other, name);
    }
  }
  if (error) {
    return system_fault("cannot list it", error.value());
  }
  if (!has_ours && (!other.empty() || use != Use::create)) {
    return fail("it is not a ternmq data directory: " + (other.empty() ? "it is empty" : "it holds " + quote(other)));
  }
  if (writes) {
    TERNMQ_TRY(volume->flush_leftovers());
  }
  return volume;
}

}  // namespace ternmq::host
