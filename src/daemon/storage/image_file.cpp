#include "daemon/storage/image_file.hpp"

#include <fcntl.h>

#include "base/text.hpp"
#include "daemon/os/descriptor.hpp"

namespace ternmq::host {
namespace {

using namespace storage;

class ImageFile final : public BlockDevice {
 public:
  ImageFile(std::string path, Descriptor file, Geometry geometry)
      : path_(std::move(path)), file_(std::move(file)), geometry_(geometry) {}

  [[nodiscard]] std::string name() const override { return quote(path_); }

  Geometry geometry() override {
    geometry_.bytes = static_cast<std::uint64_t>(std::max<off_t>(lseek(file_.get(), 0, SEEK_END), 0));
    return geometry_;
  }

  Outcome<> read_once(std::uint64_t offset, MutableBytes out) override {
    return outcome_of("cannot read it", read_at(file_.get(), offset, out));
  }
  Outcome<> write_once(std::uint64_t offset, Bytes bytes) override {
    return outcome_of("cannot write it", write_at(file_.get(), offset, bytes));
  }
  Outcome<> flush() override { return outcome_of("cannot flush it", fdatasync(file_.get()) == 0 ? 0 : errno); }

  void release(std::uint64_t offset, std::uint64_t bytes) override {
    fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(bytes));
  }

 private:
  static Outcome<> outcome_of(std::string_view what, int error) {
    return error == 0 ? Outcome<>{} : system_fault(what, error);
  }

  std::string path_;
  Descriptor file_;
  Geometry geometry_;
};

// QEMU holds locks of this kind. A writer takes one too.
bool is_in_use(const Descriptor& file, bool writes) {
  struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (fcntl(file.get(), writes ? F_OFD_SETLK : F_OFD_GETLK, &lock) != 0) {
    return errno == EAGAIN;
  }
  return !writes && lock.l_type != F_UNLCK;
}

}  // namespace

Outcome<std::unique_ptr<BlockDevice>> open_image(const std::string& path, Use use, Geometry geometry) {
  geometry.is_read_only = use < Use::write;
  const int flags = (geometry.is_read_only ? O_RDONLY : O_RDWR) | (use == Use::create ? O_CREAT | O_EXCL : 0);
  Descriptor file(::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0600));
  if (!file || (use == Use::create && ftruncate(file.get(), static_cast<off_t>(geometry.bytes)) != 0)) {
    return system_fault(use == Use::create ? "cannot create it" : "cannot open it", errno);
  }
  if (is_in_use(file, !geometry.is_read_only)) {
    return fail("a virtual machine or another ternmq-ctl is using it", Fault::Cause::in_use);
  }
  return std::make_unique<ImageFile>(path, std::move(file), geometry);
}

}  // namespace ternmq::host
