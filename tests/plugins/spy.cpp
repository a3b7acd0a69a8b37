#include <algorithm>
#include <numeric>
#include <sstream>

#include "mischief.hpp"

namespace {

class Spy {
 public:
  static stoker::OptionList options() {
    using stoker::Option;
    return mischief::with_fault_options({
        Option::path("batches", "Gets a line of JSON for each batch.").resumable(),
        Option::integer("stop_after", "Raises SIGTERM after this many batches of this process.")
            .resumable(),
        Option::integer("finish_epoch", "Ends the run after this epoch."),
        Option::integer("gate_steps", "Waits at the gate gate-N after each of these steps.")
            .list()
            .defaults_to("[]")
            .resumable(),
        Option::boolean("hang_at_exit", "").defaults_to("false"),
        Option::boolean("daemon", "Leaves a grandchild in a session of its own.")
            .defaults_to("false"),
    });
  }

  explicit Spy(const stoker::Context& context)
      : options_(context.options),
        host_(context.host),
        gate_steps_(options_.get<std::vector<std::uint64_t>>("gate_steps")),
        fault_(options_, host_.rank()),
        hangs_at_exit_(options_.get<bool>("hang_at_exit")) {
    if (options_.get<bool>("daemon") &&
        // NOLINTNEXTLINE(bugprone-command-processor): as a careless plugin would
        std::system("setsid sleep 1000 </dev/null >/dev/null 2>&1 &") != 0) {
      throw std::runtime_error("cannot start the daemon");
    }
  }

  Spy(const Spy&) = delete;
  Spy& operator=(const Spy&) = delete;
  ~Spy() {
    if (hangs_at_exit_) {
      mischief::wait_for_ever();
    }
  }

  void after_batch(stoker::Batch batch) {
    if (options_.has("batches")) {
      mischief::append_line(options_.get<std::string>("batches"), describe(batch));
    }
    if (batch.training()) {
      fault_.strike(batch.step());
      // This gives what comes by the clock, such as a snapshot, the time to come.
      if (::access("slowly", F_OK) == 0) {
        ::usleep(20'000);
      }
      if (std::ranges::count(gate_steps_, batch.step()) > 0) {
        mischief::wait_at_gate("gate-" + std::to_string(batch.step()));
      }
    }
    if (++batches_seen_ == options_.get<std::uint64_t>("stop_after", 0)) {
      std::raise(SIGTERM);
    }
  }

  void after_epoch(const stoker_clock& clock) const {
    if (clock.epoch == options_.get<std::uint64_t>("finish_epoch", 0)) {
      host_.finish_early("the spy has seen enough");
    }
  }

 private:
  std::string describe(const stoker::Batch& batch) const {
    std::ostringstream line;
    line.precision(9);
    line << R"({"set": ")" << batch.set().name << R"(", "step": )" << batch.step()
         << R"(, "epoch": )" << batch.epoch();
    if (host_.ranks() > 1) {
      line << R"(, "rank": )" << host_.rank();
    }
    line << R"(, "rows": [)";
    for (std::size_t row = 0; row < batch.rows(); ++row) {
      const std::span<const float> x = batch.column("x").row<float>(row);
      line << (row > 0 ? ", " : "") << R"({"index": )" << batch.indices()[row] << R"(, "x": [)"
           << x.front() << ", " << x[1] << "]";
      line << R"(, "draw": )" << batch.rng(row).bits();
      if (stoker::find_field(batch.set(), "pairs") != nullptr) {
        const std::span<const std::int32_t> pairs = batch.column("pairs").row<std::int32_t>(row);
        const std::span<const std::uint8_t> note = batch.column("note").row<std::uint8_t>(row);
        line << R"(, "shape": )" << stoker::shape_text(batch.column("pairs").row_shape(row))
             << R"(, "sum": )" << std::accumulate(pairs.begin(), pairs.end(), std::int64_t{0})
             << R"(, "note": ")" << std::string(note.begin(), note.end()) << '"';
      }
      line << "}";
    }
    return line.str() + "]}";
  }

  stoker::Options options_;
  stoker::Host host_;
  std::vector<std::uint64_t> gate_steps_;
  mischief::Fault fault_;
  bool hangs_at_exit_;
  std::uint64_t batches_seen_ = 0;
};

}  // namespace

STOKER_HOOK("spy", Spy)
