#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "foundation/base/value.hpp"
#include "foundation/os/files.hpp"

namespace stoker::supervisor {

// Compares the losses of redone steps with the losses that the journal has for those steps.
class RestartCheck {
 public:
  struct Conditions {
    // A GPU's kernels may add in any order, unless runtime.deterministic is set.
    bool is_nondeterministic = false;
    // These are the settings and files that a person has changed for this resume.
    std::vector<std::string> changes{};
  };

  RestartCheck() = default;
  explicit RestartCheck(Conditions conditions) : conditions_(std::move(conditions)) {}

  // Takes over what earlier commands have found, from run.json or from the last live status.
  void recall(const Value& status);
  // Reads the losses that follow the checkpoint with this manifest, which may be null.
  void recall_journal(const os::Path& journal, const Value& manifest);

  // Takes each of the journal's records, and returns the records that should follow it.
  std::vector<Value> observe(const Value& record);
  // Returns the records for a comparison that is cut short, because the attempt ends at `step`.
  std::vector<Value> end_attempt(std::uint64_t step);

  // A script that restarts from its own checkpoint can't be checked.
  void mark_as_unknown() { is_unknown_ = true; }

  // Sets `exact`, `redone_steps` and, if the run is not exact, `inexact_step`.
  void describe_in(Value& status) const;

 private:
  // A loss is identified by its step and by the weight of its logging window, so that different
  // windows are never compared after train.log_every has changed.
  using Key = std::pair<std::uint64_t, double>;
  struct Loss {
    Key key;
    double value;
  };
  struct Comparison {
    std::uint64_t rewind_step;
    std::uint64_t last_known_step;
    std::uint64_t last_equal_step = 0;
    std::uint64_t equal_losses = 0;
  };

  static std::optional<Loss> loss_in(const Value& record);
  void remember(const Loss& loss);
  void forget_after(std::uint64_t step);
  void note_checkpoint(std::uint64_t step);
  void advance_to(std::uint64_t step);
  std::vector<Value> begin_comparison(std::uint64_t step);
  std::vector<Value> compare(const Loss& loss);
  std::vector<Value> conclude();
  std::vector<Value> report_difference(const Loss& loss, double before);

  Conditions conditions_;
  std::map<Key, double> losses_;
  std::uint64_t losses_since_checkpoint_ = 0;
  std::optional<Key> latest_extra_loss_;
  std::uint64_t checkpoint_step_ = 0;
  std::optional<Comparison> comparison_;
  bool follows_incident_ = false;

  std::uint64_t furthest_step_ = 0;
  // This attempt has redone the steps up to redone_until_, and will redo those up to redo_until_.
  std::uint64_t redone_until_ = 0;
  std::uint64_t redo_until_ = 0;
  bool is_unknown_ = false;
  bool is_script_ = false;
  std::uint64_t redone_steps_ = 0;
  std::optional<std::uint64_t> inexact_step_;
};

}  // namespace stoker::supervisor
