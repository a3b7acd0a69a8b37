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
          .interpreter = job.interpreter,
          .run = summary,
          .first_seq = first_seq};
}

std::string left_out_secrets(const config::Config& config) {
  std::string words;
  for (const config::Setting& setting : config.settings()) {
    if (setting.is_tracker() && !setting.value.is_null() && setting.variable.empty() &&
        (setting.option.secret || !setting.credentials().empty())) {
      words += fmt::format(" {}=...", setting.key());
    }
  }
  return words;
}

std::string report_delivery(const std::vector<supervisor::Trackers::Result>& results,
                            const journal::RunFolder& folder, const std::string& more_words,
                            supervisor::Console& console) {
  using Cure = ipc::Undelivered::Cure;
  std::string text;
  ipc::Undelivered worst;
  for (const auto& [name, url, rest] : results) {
    text += url.empty() ? "" : fmt::format("{:<11} {}\n", name + ":", url);
    if (!rest.reason.empty()) {
      worst.add(rest);
      console.show(ipc::log_record(
          "warning", fmt::format("{} does not have everything{}: {}", name,
                                 rest.cure == Cure::none ? "" : " yet", rest.reason)));
    }
  }
  if (worst.cure != Cure::none) {
    text += fmt::format(
        "{:<11} {}stoker sync {}{}\n",
        "deliver:", worst.cure == Cure::sync ? "" : "correct what the warning names, and then run ",
        shell_word(folder.path()), more_words);
  }
  return text;
}

}  // namespace stoker::launch
