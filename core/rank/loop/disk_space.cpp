#include "rank/loop/disk_space.hpp"

#include <fmt/core.h>

#include "foundation/base/text.hpp"
#include "foundation/base/units.hpp"

namespace stoker::loop {

std::string check_disk_space(const checkpoint::Store& store, std::uint64_t bytes,
                             const config::CheckpointSettings& settings,
                             std::uint64_t total_steps) {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(store.folder(), error);
  const std::vector<std::uint64_t> present = store.steps();
  const bool is_over = total_steps > 0 && !present.empty() && present.back() >= total_steps;
  // Some network file systems report no size at all.
  if (bytes == 0 || error || space.capacity == 0 || is_over) {
    return "";
  }
  const std::string text =
      fmt::format("a checkpoint takes about {}, and the disk of {} has {} free", rough_size(bytes),
                  store.folder().string(), rough_size(space.available));
  if (bytes > space.available) {
    throw bad_input(text +
                    R"(; make room, choose another folder with --out, or leave frozen weights out )"
                    R"(with model.save = "trained")");
  }
  // An old checkpoint is removed only once the new one is complete.
  std::uint64_t most =
      settings.keep_last + settings.keep_best + 1 +
      (settings.keep_every_steps > 0 ? total_steps / settings.keep_every_steps : 0);
  most = total_steps > 0 ? std::min(most, total_steps) : most;
  constexpr double nearly_full = 0.8;
  const double added = static_cast<double>(most) - static_cast<double>(present.size());
  if (added * static_cast<double>(bytes) <= nearly_full * static_cast<double>(space.available)) {
    return "";
  }
  return fmt::format(
      R"({}, but the run may keep {} at once; make room, lower checkpoint.keep_last, or leave )"
      R"(frozen weights out with model.save = "trained")",
      text, counted(most, "checkpoint"));
}

}  // namespace stoker::loop
