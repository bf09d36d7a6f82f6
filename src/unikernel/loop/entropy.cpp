#include "unikernel/loop/entropy.hpp"

// Uses the low-level SHA-512 functions, because the EVP interface could need the generator that is being seeded.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <mutex>

#include "unikernel/bus/dma.hpp"
#include "unikernel/sys/jitter.hpp"
#include "unikernel/sys/spin_lock.hpp"
#include "unikernel/virtio/virtio_device.hpp"

namespace ternmq::unikernel {
namespace {

constexpr std::size_t seed_bytes = SHA512_DIGEST_LENGTH / 2;
constexpr std::size_t sample_bytes = 2 * seed_bytes;

// Each seed is half of a digest over fresh samples from every source. The other half goes into the next digest.
class EntropyPool {
 public:
  void open_device(const VirtioLocation& place) {
    if (auto device = VirtioDevice::open(place, [](std::uint64_t /*offered*/) { return 0UL; }, 0)) {
      queue_ = device->make_queue(0).release();
      buffer_ = take_dma_memory(sample_bytes);
      device->start();
    }
    if (queue_ != nullptr) {
      ask_device();
    }
  }

  // Returns the sources that gave a full sample. Jitter takes milliseconds, so after boot it is the last resort.
  std::string gather(MutableBytes seed, bool is_at_boot) {
    const std::scoped_lock guard(lock_);
    SHA512_Init(&digest_);
    add(std::span(carried_));
    std::string sources;
    sources += add_from_device(is_at_boot) ? ", virtio-rng" : "";
    sources += add_from_cpu() ? ", the CPU's generator" : "";
    sources += (is_at_boot || sources.empty()) && add_jitter() ? ", timing jitter" : "";
    std::array<std::uint8_t, SHA512_DIGEST_LENGTH> result{};
    SHA512_Final(result.data(), &digest_);
    std::copy_n(result.begin(), seed.size(), seed.begin());
    std::copy_n(result.begin() + seed_bytes, seed_bytes, carried_.begin());
    OPENSSL_cleanse(result.data(), result.size());
    OPENSSL_cleanse(&digest_, sizeof(digest_));
    return sources.erase(0, 2);
  }

 private:
  template <typename T, std::size_t Extent>
  void add(std::span<T, Extent> sample) {
    SHA512_Update(&digest_, sample.data(), sample.size_bytes());
  }

  // A broken source tends to give the same word again and again.
  bool add_checked(std::span<std::uint64_t> words) {
    add(words);
    const bool varies = std::ranges::adjacent_find(words) == words.end();
    OPENSSL_cleanse(words.data(), words.size_bytes());
    return varies;
  }

  // One request is always outstanding, so that only the boot has to wait for the device.
  void ask_device() {
    queue_->offer(std::array{Virtqueue::Piece{buffer_.subspan(filled_), true}}, 0);
    if (queue_->publish()) {
      queue_->ring();
    }
  }

  bool add_from_device(bool may_wait) {
    while (queue_ != nullptr && (may_wait ? queue_->await_done() : queue_->has_done())) {
      const std::size_t bytes = queue_->take_done()->written_bytes;
      filled_ = (filled_ + bytes) % sample_bytes;
      const bool is_full = bytes != 0 && filled_ == 0;
      const bool varies = is_full && add_checked({reinterpret_cast<std::uint64_t*>(buffer_.data()), sample_bytes / 8});
      ask_device();
      if (is_full || bytes == 0) {
        return varies;
      }
    }
    return false;
  }

  bool add_from_cpu() {
    std::array<std::uint64_t, sample_bytes / 8> words{};
    return processor::fill_random(kernel::platform().machine, words) && add_checked(words);
  }

  bool add_jitter() {
    std::vector<std::uint64_t> memory(jitter_samples);
    const std::span<std::uint64_t, jitter_samples> durations(memory);
    bool is_healthy = false;
    for (int attempt = 0; attempt < 3 && !is_healthy; ++attempt) {
      measure_jitter(durations);
      add(durations);
      is_healthy = is_healthy_jitter(durations);
    }
    OPENSSL_cleanse(durations.data(), durations.size_bytes());
    return is_healthy;
  }

  SpinLock lock_;
  Virtqueue* queue_ = nullptr;
  MutableBytes buffer_;
  std::size_t filled_ = 0;
  SHA512_CTX digest_{};
  std::array<std::uint8_t, seed_bytes> carried_{};
};

constinit EntropyPool entropy_pool;
bool has_source = false;

}  // namespace

std::string start_entropy(const Hardware& hardware) {
  if (const auto devices = hardware.virtio_of(VirtioKind::entropy); !devices.empty()) {
    entropy_pool.open_device(devices.front());
  }
  std::string sources = entropy_pool.gather({}, true);
  has_source = !sources.empty();
  return sources;
}

std::uint64_t draw_stack_canary() {
  std::array<std::uint8_t, sizeof(std::uint64_t)> bytes{};
  entropy_pool.gather(bytes, false);
  return std::bit_cast<std::uint64_t>(bytes) << 8;
}

}  // namespace ternmq::unikernel

// Each seed is chained to the earlier ones, so a source that fails after boot leaves later seeds as strong as the
// first.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int getentropy(void* buffer, std::size_t bytes) {
  using namespace ternmq::unikernel;
  if (!has_source) {
    errno = EIO;
    return -1;
  }
  for (std::size_t done = 0; done < bytes; done += seed_bytes) {
    entropy_pool.gather({static_cast<std::uint8_t*>(buffer) + done, std::min(seed_bytes, bytes - done)}, false);
  }
  return 0;
}
