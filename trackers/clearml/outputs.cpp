#include "outputs.hpp"

#include "names.hpp"

namespace clearml {
namespace {

// Returns the list that `group` has under `key`, with `item` in place of any with the same `name`.
Json with_item(const Json& group, const char* key, const char* name, const Json& item) {
  Json items = Json::array();
  for (const Json& each : group.value(key, Json::array())) {
    if (each.at(name) != item.at(name)) {
      items.push_back(each);
    }
  }
  items.push_back(item);
  return {{key, items}};
}

}  // namespace

std::string Outputs::upload(const stoker::Event& event, const std::string& path) const {
  task_.read();
  return session_->upload(std::string(event.path), folder_ + "/" + path);
}

bool Outputs::try_call(const std::string& name, const Json& request) const {
  const Session::Answer answer = task_.call(name, request);
  if (!answer.is(400, 110)) {
    answer.data();
  }
  return answer.response.ok();
}

void Outputs::add_image(const stoker::Event& event) const {
  const Series series = series_of(event.name);
  const Json image{{"task", task_.id()},
                   {"type", "training_debug_image"},
                   {"timestamp", event.milliseconds()},
                   {"metric", series.metric},
                   {"variant", series.variant},
                   {"iter", event.step},
                   {"url", upload(event, trackers::artifact_path(event, "images", ".png"))}};
  session_->add_events(trackers::dumped(image) + "\n").data();
}

void Outputs::add_file(const stoker::Event& event) const {
  const std::string file(event.path);
  const std::string url =
      upload(event, trackers::artifact_path(event, "files", trackers::extension_of(event)));
  const Json artifact{{"key", undated(std::string(event.name))},
                      {"type", "custom"},
                      {"mode", "output"},
                      {"uri", url},
                      {"hash", sha256_of(file, host_)},
                      {"content_size", std::filesystem::file_size(file)},
                      {"timestamp", event.milliseconds() / 1000}};
  if (!try_call("tasks.add_or_update_artifacts",
                {{"artifacts", Json::array({artifact})}, {"force", true}})) {
    const Json execution = trackers::object_in(task_.read({"execution"}), "execution");
    task_.edit({{"execution", with_item(execution, "artifacts", "key", artifact)}});
  }
}

void Outputs::add_model(const stoker::Event& event) const {
  const Json task = task_.read({"name", "project"});
  const std::string url =
      upload(event, fmt::format("models/{}-step-{:09}.safetensors", event.name, event.step));
  Json fields{
      {"name", fmt::format("{} ({}, step {})", task.value("name", ""), event.name, event.step)},
      {"uri", url}};
  // A retry or an extended run replaces the task's draft, but a published model stays as it is.
  std::string model;
  const Json found = session_
                         ->call("models.get_all",
                                {{"task", {task_.id()}}, {"only_fields", {"id", "uri", "ready"}}})
                         .data();
  for (const Json& each : found.at("models")) {
    const std::string uri = trackers::text_in(each, "uri");
    const bool is_own_draft =
        !each.value("ready", false) && uri.starts_with(url.substr(0, url.rfind('/') + 1));
    model = uri == url || is_own_draft ? each.value("id", "") : model;
  }
  if (model.empty()) {
    fields.update(
        {{"project", task.at("project")}, {"framework", "safetensors"}, {"ready", false}});
    model = task_.call("models.create", fields).data().at("id");
  } else {
    fields["model"] = model;
    session_->call("models.edit", fields).data();
  }
  if (!try_call(
          "tasks.add_or_update_model",
          {{"name", "model"}, {"model", model}, {"type", "output"}, {"iteration", event.step}})) {
    const Json models = trackers::object_in(task_.read({"models"}), "models");
    task_.edit(
        {{"models", with_item(models, "output", "name", {{"name", "model"}, {"model", model}})}});
  }
}

}  // namespace clearml
