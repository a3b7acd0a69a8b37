// The lifecycle in a simulated run, under seeded schedules of faults, with a fake clock.
#include <algorithm>
#include <csignal>
#include <cstdint>
#include <random>
#include <set>

#include "supervisor/policy/lifecycle.hpp"
#include "support/catch.hpp"

using namespace stoker;

namespace {

// One sample a step, one step a tick. Faults come at random in the first ticks, or for ever.
class SimulatedRun {
 public:
  using Action = supervisor::Decision::Action;
  using State = supervisor::Outcome::State;

  static constexpr std::uint64_t total_steps = 30;
  static constexpr double grace_ticks = 6;

  explicit SimulatedRun(std::uint64_t seed)
      : random_(seed),
        limits_{below(5), grace_ticks, below(2) * (1 + below(3)), static_cast<unsigned>(below(4))},
        lifecycle_(limits_),
        loaders_alive_(limits_.loaders, true),
        stormy_ticks_(below(4) == 0 ? 1e9 : static_cast<double>(below(60))),
        fault_odds_(2 + below(12)),
        is_gentle_(below(2) == 0) {
    for (std::uint64_t count = below(3) * below(3); count > 0; --count) {
      bad_samples_.insert(below(total_steps));
    }
  }

  // Returns the promise that was broken, or "".
  std::string play() {
    constexpr double far_too_long = 20'000;
    for (; !is_over_ && broken_.empty(); ++now_) {
      expect(now_ < far_too_long, "a run ends");
      expect(!stop_time_ || now_ <= *stop_time_ + grace_ticks + 1,
             "a stop takes the grace at most");
      if (now_ < stormy_ticks_ && below(fault_odds_) == 0) {
        failure_count();
      }
      if (!is_over_) {
        work();
      }
      if (!is_over_) {
        supervise();
      }
    }
    if (broken_.empty()) {
      judge();
    }
    return broken_;
  }

  State state() const { return lifecycle_.outcome().state; }

 private:
  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }

  void expect(bool holds, const char* promise) {
    broken_ = holds || !broken_.empty() ? broken_ : promise;
  }

  // A gentle schedule has only what the run must survive, or stop for.
  void failure_count() {
    const std::uint64_t kind = below(is_gentle_ ? 12 : 16);
    const auto loader = static_cast<unsigned>(below(std::max(limits_.loaders, 1U)));
    if (kind < 8 && limits_.loaders > 0 && loaders_alive_[loader]) {
      lose({.failure = {Failure::Kind::transient, "lost"},
            .loader = loader,
            .reported = kind == 0,
            .survives_kill = kind == 1});
    } else if (kind < 11 && rank_alive_) {
      lose({{Failure::Kind::transient, "lost"}});
    } else if (kind == 11) {
      apply(lifecycle_.on_stop_request(SIGUSR1, "", now_));
    } else if (kind == 12 && rank_alive_ && !has_reported_) {
      fail_in_rank();
    } else if (kind == 13) {
      has_excuse_ = true;
      apply(lifecycle_.on_abort("abort"));
    } else if (kind > 13 && (stop_time_ || has_reported_)) {
      has_excuse_ = rank_is_stuck_ = true;
    }
  }

  void fail_in_rank() {
    has_excuse_ = has_reported_ = true;
    apply(lifecycle_.on_fault({.failure = failed("error"), .reported = true}, now_));
  }

  void lose(supervisor::Fault fault) {
    fault.batches = batches_;
    if (fault.loader) {
      loaders_alive_[*fault.loader] = false;
    } else {
      rank_alive_ = false;
      lifecycle_.on_rank_exited(now_);
    }
    // What may be given up on is counted here, apart from the lifecycle.
    const bool costs_restart = !fault.loader || fault.survives_kill;
    std::uint64_t& losses = costs_restart ? losses_since_save_ : losses_since_batch_;
    has_excuse_ = has_excuse_ || ++losses > limits_.max_restarts || (!fault.loader && stop_time_);

    const supervisor::Decision decision = lifecycle_.on_fault(fault, now_);
    expect(decision.action != Action::restart || costs_restart, "a loader is replaced alone");
    if (decision.bans_sample) {
      expect(fault.sample.has_value(), "only a sample that was being read is condemned");
      banned_.insert(fault.sample.value_or(ipc::SampleId()).index);
    }
    apply(decision);
  }

  void work() {
    if (!rank_alive_ || rank_is_stuck_) {
      return;
    }
    if (has_reported_) {
      rank_alive_ = false;
      loaders_alive_.assign(limits_.loaders, false);
      lifecycle_.on_rank_exited(now_);
    } else if (stop_time_ || step_ == total_steps) {
      save();
      has_reported_ = true;
      rank_result_ = step_ == total_steps ? 0 : lifecycle_.stop_signal();
      lifecycle_.on_rank_finished(*rank_result_, "", now_);
    } else {
      take_step();
    }
  }

  void take_step() {
    const auto reader = std::ranges::find(loaders_alive_, true);
    if (limits_.loaders > 0 && reader == loaders_alive_.end()) {
      return;
    }
    if (bad_samples_.contains(step_) && !banned_.contains(step_)) {
      const auto loader = static_cast<unsigned>(reader - loaders_alive_.begin());
      lose({{Failure::Kind::transient, "crash"},
            limits_.loaders > 0 ? std::optional(loader) : std::nullopt,
            ipc::SampleId{0, step_, 0}});
    } else if (banned_.contains(step_) && limits_.max_skipped_samples == 0) {
      save();
      fail_in_rank();
    } else {
      ++batches_;
      losses_since_batch_ = 0;
      if (++step_ % 5 == 0) {
        save();
      }
    }
  }

  void save() {
    losses_since_save_ = step_ > saved_step_ ? 0 : losses_since_save_;
    saved_step_ = step_;
    lifecycle_.on_checkpoint(step_);
  }

  void supervise() {
    for (const unsigned loader : lifecycle_.take_due_loaders(now_)) {
      expect(!loaders_alive_[loader] && !stop_time_,
             "only a dead loader is replaced, and not in a stop");
      loaders_alive_[loader] = true;
    }
    if (!rank_alive_ && std::ranges::count(loaders_alive_, true) == 0) {
      apply(lifecycle_.on_all_exited());
    } else if (lifecycle_.passed_deadline(now_, rank_alive_) !=
               supervisor::Lifecycle::Deadline::none) {
      apply(lifecycle_.on_abort("late"));
    }
  }

  void apply(const supervisor::Decision& decision) {
    if (decision.action == Action::ask_to_stop) {
      expect(!stop_time_, "a stop is asked for once");
      stop_time_ = now_;
    } else if (decision.action == Action::restart) {
      expect(!stop_time_ && !has_reported_, "a run that is ending is not restarted");
      step_ = saved_step_;
      batches_ = 0;
      rank_alive_ = true;
      loaders_alive_.assign(limits_.loaders, true);
    }
    is_over_ = is_over_ || decision.action == Action::finish;
  }

  void judge() {
    expect(std::ranges::includes(bad_samples_, banned_), "no good sample is condemned");
    expect((state() == State::completed) == (rank_result_ == 0),
           "completed means that all is saved");
    expect(state() != State::stopped || (rank_result_ == SIGUSR1 && saved_step_ == step_),
           "stopped means asked to, and saved");
    expect(state() != State::failed || has_excuse_ ||
               bad_samples_.size() > limits_.max_skipped_samples,
           "a run fails only for a reason");
    expect(limits_.max_skipped_samples == 0 || banned_.size() <= limits_.max_skipped_samples,
           "the budget holds");
  }

  std::mt19937_64 random_;
  supervisor::Lifecycle::Limits limits_;
  supervisor::Lifecycle lifecycle_;
  std::vector<bool> loaders_alive_;
  double stormy_ticks_;
  std::uint64_t fault_odds_;
  bool is_gentle_;
  std::set<std::uint64_t> bad_samples_;
  std::set<std::uint64_t> banned_;

  double now_ = 0;
  std::uint64_t step_ = 0;
  std::uint64_t saved_step_ = 0;
  std::uint64_t batches_ = 0;
  std::uint64_t losses_since_save_ = 0;
  std::uint64_t losses_since_batch_ = 0;
  bool rank_alive_ = true;
  bool rank_is_stuck_ = false;
  bool has_reported_ = false;
  bool has_excuse_ = false;
  bool is_over_ = false;
  std::optional<int> rank_result_;
  std::optional<double> stop_time_;
  std::string broken_;
};

}  // namespace

TEST_CASE("the lifecycle keeps its promises under 20,000 schedules of faults") {
  std::map<SimulatedRun::State, int> endings;
  for (std::uint64_t seed = 0; seed < 20'000; ++seed) {
    SimulatedRun run(seed);
    if (const std::string broken = run.play(); !broken.empty()) {
      FAIL("with the seed " << seed << ", it does not hold that " << broken);
    }
    ++endings[run.state()];
  }
  // Or the schedules would be too mild, or too harsh, to show anything.
  REQUIRE(endings.size() == 3);
  for (const auto& [state, count] : endings) {
    CHECK(count > 1000);
  }
}
