#pragma once

#include <string>
#include <vector>

#include "session.hpp"

namespace clearml {

// One task on the server.
class Task {
 public:
  Task(Session& session, std::string id) : session_(&session), id_(std::move(id)) {}

  const std::string& id() const { return id_; }

  // Returns these fields, and `status`. Throws if the task has been deleted or published, since
  // nothing may be added to it then.
  Json read(std::vector<std::string> fields = {}) const;

  // Calls an endpoint that takes the task's id.
  Session::Answer call(const std::string& name, Json request) const;

  // Replaces whole fields. Unlike the endpoints for single fields, it works after the task's end.
  void edit(Json fields) const;
  void add_to_runtime(const Json& properties) const;

 private:
  Session* session_;
  std::string id_;
};

}  // namespace clearml
