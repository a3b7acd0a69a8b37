#include <vector>

#include "mischief.hpp"

namespace {

// Has the device convert a field of every batch, without ever waiting for it, and compares the
// results much later with what the host saw.
class Auditor {
 public:
  static stoker::OptionList options() {
    return {
        stoker::Option::text("field", "Of float32 or int32.").defaults_to("x"),
        stoker::Option::path("audits", "Gets the number of batches that each audit found right.")
            .defaults_to("audits")};
  }

  explicit Auditor(const stoker::Context& context)
      : options_(context.options), device_(context), seen_(device_.allocate<float>(capacity)) {}

  void after_batch(stoker::Batch batch) {
    const stoker::Column column = batch.column(options_.get<std::string>("field"));
    if (expected_.size() + stoker::element_count(column.tensor()) > capacity) {
      audit();
    }
    // The compute stream falls behind, and the copies run ahead.
    if (batch.step() % 97 == 0) {
      device_.enqueue([] { ::usleep(1000); });
    }
    device_.normalise(column.tensor(), seen_ + expected_.size());
    if (stoker::same_dtype(column.tensor().dtype, stoker::f32)) {
      std::ranges::copy(column.values<float>(), std::back_inserter(expected_));
    } else {
      std::ranges::transform(column.values<std::int32_t>(), std::back_inserter(expected_),
                             [](std::int32_t value) { return static_cast<float>(value); });
    }
    ++batches_;
  }

  void on_shutdown() { audit(); }

 private:
  static constexpr std::size_t capacity = 1U << 18U;

  void audit() {
    std::vector<float> found(expected_.size());
    device_.download(found.data(), seen_, found.size());
    if (found != std::exchange(expected_, {})) {
      throw std::runtime_error("the device has seen other data than the host");
    }
    mischief::append_line(options_.get<std::string>("audits"),
                          std::to_string(std::exchange(batches_, 0)));
  }

  stoker::Options options_;
  stoker::Device device_;
  float* seen_;
  std::vector<float> expected_;
  std::uint64_t batches_ = 0;
};

}  // namespace

STOKER_HOOK("auditor", Auditor)
