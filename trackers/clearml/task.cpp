#include "task.hpp"

#include <fmt/core.h>

namespace clearml {

Json Task::read(std::vector<std::string> fields) const {
  fields.emplace_back("status");
  const Json tasks =
      session_
          ->call("tasks.get_all", {{"id", {id_}}, {"only_fields", fields}, {"search_hidden", true}})
          .data()
          .at("tasks");
  if (tasks.empty() || tasks.front().value("status", "").starts_with("publish")) {
    throw stoker::BadInput(
        fmt::format("the task {} has been {}; name another project{} to deliver to a new one", id_,
                    tasks.empty() ? "deleted" : "published",
                    tasks.empty() ? ", or remove this tracker's files from trackers/," : ""));
  }
  return tasks.front();
}

Session::Answer Task::call(const std::string& name, Json request) const {
  request["task"] = id_;
  return session_->call(name, request);
}

void Task::edit(Json fields) const {
  fields["force"] = true;
  call("tasks.edit", std::move(fields)).data();
}

void Task::add_to_runtime(const Json& properties) const {
  Json runtime = trackers::object_in(read({"runtime"}), "runtime");
  runtime.update(properties);
  edit({{"runtime", runtime}});
}

}  // namespace clearml
