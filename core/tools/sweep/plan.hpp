// A sweep's trials. Each is checked, and compared with the trials that the folder has already.
#pragma once

#include <optional>
#include <vector>

#include "launch/preflight/preflight.hpp"
#include "storage/sweep/settings.hpp"
#include "tools/sweep/slots.hpp"

namespace stoker::sweep {

class SweepPlan {
 public:
  SweepPlan(supervisor::Context& context, Folder folder, bool runs_elsewhere)
      : context_(&context), folder_(std::move(folder)), runs_elsewhere_(runs_elsewhere) {}

  // Trials that the folder has already keep their numbers.
  void plan(const config::Node& document, Settings& settings);
  // Takes the folder's trials instead of planning new ones.
  void adopt_stored();
  void store(const Settings& settings) const;

  const std::vector<Trial>& trials() const { return trials_; }
  // Returns the trials that are neither completed nor running.
  std::vector<Trial> unfinished() const;
  // These two need at least one trial to have been checked.
  const launch::Prepared& first() const { return first_.value(); }
  std::vector<Slot> slots(const Settings& settings) const;

 private:
  launch::Prepared check(launch::ProbeSession& session, config::Node document, const Value& values,
                         launch::LaunchOptions launch_options);
  void note_needs(const launch::Prepared& prepared, const config::Node& document);
  void refuse_if_changed(const Trial& trial, const launch::Prepared& prepared) const;

  supervisor::Context* context_;
  Folder folder_;
  bool runs_elsewhere_;
  std::vector<Trial> trials_;
  std::vector<std::string> tomls_;  // empty if the folder's trials are adopted
  std::optional<launch::Prepared> first_;
  Resources need_;
  std::uint64_t gpus_ = 0;
};

}  // namespace stoker::sweep
