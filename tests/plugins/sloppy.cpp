// A plugin of every kind that keeps the contract, but for the one defect that its option names.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <memory>
#include <random>
#include <stoker/plugin.hpp>
#include <thread>

namespace {

class Sloppy {
 public:
  static stoker::OptionList options() {
    return {stoker::Option::text("defect", "What it does wrong.").defaults_to("none")};
  }

  explicit Sloppy(const stoker::Context& context)
      : host_(context.host), defect_(context.options.get<std::string>("defect")) {
    misbehave("_at_birth");
  }

 protected:
  bool has(const std::string& defect) const { return defect_ == defect; }
  const stoker::Host& host() const { return host_; }
  float calls() const { return static_cast<float>(calls_); }

  void call() {
    ++calls_;
    misbehave("");
    if (has("crashes") && calls_ == 3) {
      static_cast<void>(std::raise(SIGSEGV));
    }
    while (has("hangs") && calls_ == 3) {
      ::pause();
    }
    // No leak, since it stops growing.
    if (has("caches") && cache_.size() < 3) {
      cache_.emplace_back(1U << 20U, 'x');
    }
  }

  void misbehave(const std::string& when) const {
    static auto& lost = *new std::vector<std::string>();
    if (has("leaks_files" + when)) {
      ::open("/dev/null", O_RDONLY | O_CLOEXEC);
    } else if (has("leaks_threads" + when)) {
      std::thread([] { std::this_thread::sleep_for(std::chrono::hours(1)); }).detach();
    } else if (has("leaks_memory" + when)) {
      lost.emplace_back(20'000, 'x');
    } else if (has("handles" + when)) {
      static_cast<void>(std::signal(SIGTERM, [](int) {}));
    } else if (has("forks" + when)) {
      // The defect that the check must find.
      if (const pid_t child = ::fork(); child == 0) {
        ::_exit(0);
      } else if (child > 0) {
        ::waitpid(child, nullptr, 0);
      }
    }
  }

 private:
  stoker::Host host_;
  std::string defect_;
  unsigned calls_ = 0;
  std::vector<std::string> cache_;
};

class SloppyWriter : public Sloppy {
 public:
  using Sloppy::Sloppy;

 protected:
  void write(std::span<float> out, float value) {
    call();
    const float drift = has("counts")     ? calls()
                        : has("uses_pid") ? static_cast<float>(::getpid())
                                          : 0;
    for (float& each : out.first(out.size() - (has("leaves_gap") ? 1 : 0))) {
      each = value + drift + (has("adds") ? each : 0);
    }
    if (has("overruns") || has("underruns")) {
      *(has("overruns") ? out.data() + out.size() : out.data() - 1) = value;
    }
  }
};

struct SloppyDataset : SloppyWriter {
  using SloppyWriter::SloppyWriter;

  static stoker::Fields fields() { return {{"x", stoker::f32, {4}}, {"y", stoker::f32, {1}}}; }
  static std::uint64_t size() { return 64; }

  void read(std::uint64_t index, stoker::Rng rng, stoker::Sample out) {
    if (has("fails_at_last") && index + 1 == size()) {
      throw stoker::BadInput("it has counted one too many");
    }
    write(out.field<float>(0), rng.uniform());
    out.field<float>(1)[0] = static_cast<float>(index);
  }
};

struct SloppyTransform : SloppyWriter {
  using SloppyWriter::SloppyWriter;

  void needs(stoker::ShapeView /*shape*/, stoker::Rng /*rng*/, stoker::Box& box) const {
    box.count[0] = has("reads_more") ? 1 : box.count[0];
  }

  void apply(stoker::Rng /*rng*/, stoker::Edit edit) {
    const float last = edit.input<float>().back();
    write(edit.output<float>(edit.shape()), last);
    if (has("writes_input")) {
      const_cast<float&>(edit.input<float>().front()) = -1;
    }
  }
};

class SloppyLearner : public Sloppy {
 public:
  explicit SloppyLearner(const stoker::Context& context)
      : Sloppy(context), weight_(has("unseeded") ? std::random_device()() : 1) {}

  void save(stoker::StateWriter writer) const {
    misbehave("_in_save");
    writer.put("model", "weight", weight_);
    writer.put("optimizer", "velocity", velocity_);
  }

  void load(stoker::StateReader reader) {
    weight_ = reader.get<double>("model", has("loads_another") ? "other" : "weight");
    velocity_ = has("forgets") ? 0 : reader.get<double>("optimizer", "velocity");
  }

 protected:
  double learn() {
    call();
    velocity_ += 1;
    return weight_ += velocity_;
  }

 private:
  double weight_;
  double velocity_ = 0;
};

struct SloppyModel : SloppyLearner {
  using SloppyLearner::SloppyLearner;

  void train(stoker::Batch /*batch*/, stoker::Report report) { report.add("loss", learn(), 1); }
};

struct SloppyHook : SloppyLearner {
  using SloppyLearner::SloppyLearner;

  void after_batch(stoker::Batch /*batch*/) {
    learn();
    // A timing differs from run to run, and is no defect.
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    host().log_scalar("seconds", std::chrono::duration<double>(now).count());
  }
};

class SloppyTracker : public Sloppy {
 public:
  using Sloppy::Sloppy;

  void open(stoker::TrackedRun run) {
    file_.open(run.folder() + "/sloppy.txt", has("truncates") ? std::ios::trunc : std::ios::app);
    run_ = run;
  }

  void on_start(const stoker::Event& /*event*/) {
    if (has("starts_once") && !std::ofstream(run_.folder() + "/started", std::ios::in).fail()) {
      throw std::runtime_error("that run exists already");
    }
    std::ofstream(run_.folder() + "/started") << "yes";
  }

  void on_metric(const stoker::Event& event) {
    call();
    if (event.step <= last_step_ && has("refuses_old_steps")) {
      throw std::runtime_error("steps must increase");
    }
    if (event.step > last_step_ || !has("drops_old_steps")) {
      file_ << (has("duplicates") ? 0 : event.seq) << ' ' << event.value << '\n';
    }
    last_step_ = std::max(last_step_, event.step);
  }

  void flush() {
    if (!has("buffers")) {
      file_.flush();
    }
  }

 private:
  stoker::TrackedRun run_;
  std::ofstream file_;
  std::uint64_t last_step_ = 0;
};

}  // namespace

const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  switch (kind) {
    case STOKER_KIND_DATASET: return stoker::detail::dataset_plugin<SloppyDataset>("sloppy");
    case STOKER_KIND_TRANSFORM: return stoker::detail::transform_plugin<SloppyTransform>("sloppy");
    case STOKER_KIND_MODEL: return stoker::detail::model_plugin<SloppyModel>("sloppy");
    case STOKER_KIND_HOOK: return stoker::detail::hook_plugin<SloppyHook>("sloppy");
    case STOKER_KIND_TRACKER: return stoker::detail::tracker_plugin<SloppyTracker>("sloppy");
    default: return nullptr;
  }
}
