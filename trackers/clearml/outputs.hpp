// Uploads a run's images, files and model, and adds them to its task.
#pragma once

#include "task.hpp"

namespace clearml {

class Outputs {
 public:
  // `folder` is the task's path on the file server.
  Outputs(Session& session, Task task, std::string folder, stoker::Host host)
      : session_(&session), task_(std::move(task)), folder_(std::move(folder)), host_(host) {}

  void add_image(const stoker::Event& event) const;
  void add_file(const stoker::Event& event) const;
  void add_model(const stoker::Event& event) const;

 private:
  std::string upload(const stoker::Event& event, const std::string& path) const;
  // Returns false if the task has ended, so that only Task::edit() can change it.
  bool try_call(const std::string& name, const Json& request) const;

  Session* session_;
  Task task_;
  std::string folder_;
  stoker::Host host_;
};

}  // namespace clearml
