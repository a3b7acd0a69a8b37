#include "launch/run/delivery.hpp"

#include <fmt/core.h>

#include "foundation/printing/output.hpp"

namespace stoker::launch {

ipc::Job trackers_job(const ipc::Job& job, const journal::RunFolder& folder, Value summary,
                      std::uint64_t first_seq) {
  summary.set("folder", std::filesystem::absolute(folder.path()).lexically_normal().string());
  Value config = Value::table();
  for (const char* key : {"seed", "runtime", "trackers", "python"}) {
    config.set(key, job.config[key]);
  }
  return {.config = config,
          .libraries = job.libraries,
          .in_python = job.in_python,
          .run = summary,
          .first_seq = first_seq};
}

std::string report_delivery(const std::vector<supervisor::Trackers::Result>& results,
                            const journal::RunFolder& folder,
                            const std::vector<std::string>& overrides,
                            supervisor::Console& console) {
  std::string text;
  bool lacks = false;
  for (const auto& [name, url, problem] : results) {
    text += url.empty() ? "" : fmt::format("{:<11} {}\n", name + ":", url);
    if (!problem.empty()) {
      lacks = true;
      console.show(ipc::log_record(
          "warning", fmt::format("{} does not have everything yet: {}", name, problem)));
    }
  }
  if (lacks) {
    text += fmt::format("{:<11} stoker sync {}{}\n", "deliver:", shell_word(folder.path()),
                        overrides.empty() ? "" : " (with the same overrides)");
  }
  return text;
}

}  // namespace stoker::launch
