#include "rank/device/simulated.hpp"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <random>

#include "foundation/os/clock.hpp"
#include "foundation/os/work_queue.hpp"

namespace stoker::device {
namespace {

// Jobs share ownership of this state, since a stuck stream's thread may outlive the stream.
struct SimulatedProgress {
  std::mutex mutex;
  std::condition_variable changed;
  std::uint64_t done = 0;
  std::minstd_rand random{std::random_device()()};
};

struct SimulatedStream {
  std::shared_ptr<SimulatedProgress> progress = std::make_shared<SimulatedProgress>();
  std::uint64_t queued = 0;
  os::WorkQueue queue{"stoker-stream"};

  void post(std::function<void()> work) {
    ++queued;
    queue.post([progress = progress, work = std::move(work)] {
      constexpr unsigned pause_odds = 32;
      constexpr double longest_pause_seconds = 200e-6;
      if (progress->random() % pause_odds == 0) {
        os::sleep_seconds(
            std::uniform_real_distribution(0.0, longest_pause_seconds)(progress->random));
      }
      work();
      const std::scoped_lock lock(progress->mutex);
      ++progress->done;
      progress->changed.notify_all();
    });
  }
};

struct SimulatedEvent {
  std::shared_ptr<SimulatedProgress> progress;
  std::uint64_t jobs = 0;
};

class Simulated : public Driver {
 public:
  explicit Simulated(unsigned number) : number_(number) {}

  ~Simulated() override {
    const auto is_idle = [](const SimulatedStream& each) {
      return each.queue.wait_for_backlog(0, 0.2);
    };
    if (std::ranges::all_of(streams_, is_idle)) {
      for (const auto& [data, bytes] : blocks_) {
        ::operator delete(data, alignment);
      }
    }
  }

  DLDevice where() const override { return {kDLExtDev, static_cast<int>(number_)}; }

  Stream new_stream() override { return reinterpret_cast<Stream>(&streams_.emplace_back()); }
  Event new_event() override { return reinterpret_cast<Event>(&events_.emplace_back()); }

  void record(Event event, Stream stream) override {
    of(event) = {of(stream).progress, of(stream).queued};
  }

  void make_wait(Stream stream, Event event) override {
    if (!is_done(event)) {
      of(stream).post([awaited = of(event)] {
        std::unique_lock lock(awaited.progress->mutex);
        awaited.progress->changed.wait(lock,
                                       [&] { return awaited.progress->done >= awaited.jobs; });
      });
    }
  }

  bool is_done(Event event) override {
    const SimulatedEvent& awaited = of(event);
    if (!awaited.progress) {
      return true;
    }
    const std::scoped_lock lock(awaited.progress->mutex);
    return awaited.progress->done >= awaited.jobs;
  }

  void* allocate(std::size_t bytes) override {
    void* data = std::memset(::operator new(bytes, alignment), 0xFF, bytes);
    blocks_[data] = bytes;
    allocated_bytes_ += bytes;
    return data;
  }

  void release(void* data) override {
    allocated_bytes_ -= blocks_.extract(data).mapped();
    ::operator delete(data, alignment);
  }

  void* allocate_pinned(std::size_t bytes) override { return allocate(bytes); }
  void release_pinned(void* data) override { release(data); }
  bool pin(void* /*data*/, std::size_t /*bytes*/) override { return true; }
  void unpin(void* /*data*/) override {}

  void copy(Direction /*direction*/, void* to, const void* from, std::size_t bytes,
            Stream stream) override {
    of(stream).post([=] { std::memcpy(to, from, bytes); });
  }

  void zero(void* data, std::size_t bytes, Stream stream) override {
    of(stream).post([=] { std::memset(data, 0, bytes); });
  }

  void normalise(const Normalise& work, Stream stream) override { launch(work, stream); }
  void convert(const SortKeys& work, Stream stream) override { launch(work, stream); }

  void enqueue(void (*work)(void*), void* context, Stream stream) override {
    of(stream).post([=] { work(context); });
  }

  void begin_range(const char* /*name*/) override {}
  void end_range() override {}

  Usage usage() override { return {allocated_bytes_, std::nullopt}; }

 private:
  static constexpr std::align_val_t alignment{256};

  static SimulatedStream& of(Stream stream) { return *reinterpret_cast<SimulatedStream*>(stream); }
  static SimulatedEvent& of(Event event) { return *reinterpret_cast<SimulatedEvent*>(event); }

  template <class Work>
  static void launch(const Work& work, Stream stream) {
    of(stream).post([work] {
      for (std::uint64_t at = 0; at < work.count; ++at) {
        work(at);
      }
    });
  }

  unsigned number_;
  std::deque<SimulatedStream> streams_;
  std::deque<SimulatedEvent> events_;
  std::map<void*, std::size_t> blocks_;
  std::atomic<std::uint64_t> allocated_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Driver> open_simulated(unsigned number) {
  return std::make_unique<Simulated>(number);
}

}  // namespace stoker::device
