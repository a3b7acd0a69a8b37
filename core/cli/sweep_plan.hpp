// A sweep's trials, every one checked, and held against what its folder has already.
#pragma once

#include <optional>
#include <vector>

#include "cli/preflight.hpp"
#include "sweep/settings.hpp"
#include "sweep/slots.hpp"

namespace stoker::cli {

class SweepPlan {
 public:
  SweepPlan(supervisor::Surroundings& surroundings, sweep::Folder folder, bool runs_elsewhere)
      : surroundings_(&surroundings), folder_(std::move(folder)), runs_elsewhere_(runs_elsewhere) {}

  // Those that the folder has keep their numbers.
  void plan(const config::Node& document, sweep::Settings& settings);
  // The folder's own.
  void adopt_stored();
  void store(const sweep::Settings& settings) const;

  const std::vector<sweep::Trial>& trials() const { return trials_; }
  // Neither completed nor running.
  std::vector<sweep::Trial> unfinished() const;
  // These need a trial that has been checked.
  const Prepared& first() const { return first_.value(); }
  std::vector<sweep::Slot> slots(const sweep::Settings& settings) const;

 private:
  Prepared check(Probing& probing, config::Node document, const Value& values, Situation situation);
  void note_needs(const Prepared& prepared, const config::Node& document);
  void refuse_if_changed(const sweep::Trial& trial, const Prepared& prepared) const;

  supervisor::Surroundings* surroundings_;
  sweep::Folder folder_;
  bool runs_elsewhere_;
  std::vector<sweep::Trial> trials_;
  std::vector<std::string> tomls_;  // unless the folder's own are adopted
  std::optional<Prepared> first_;
  sweep::Resources need_;
  std::uint64_t gpus_ = 0;
};

}  // namespace stoker::cli
