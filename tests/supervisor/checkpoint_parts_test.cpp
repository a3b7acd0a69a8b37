#include "supervisor/nodes/checkpoint_parts.hpp"

#include "support/catch.hpp"

using namespace stoker;

TEST_CASE("rank 0 may commit once every rank with a part has written it") {
  supervisor::CheckpointParts parts;
  CHECK(!parts.add(ipc::PartWritten{1, 1, ""}));
  CHECK(!parts.add(ipc::AwaitParts{1, {1, 3}}));
  CHECK(!parts.add(ipc::PartWritten{1, 2, ""}));
  CHECK(parts.add(ipc::PartWritten{3, 1, ""}).value().error.empty());
  CHECK(parts.add(ipc::AwaitParts{2, {1}}).value().error.empty());
  CHECK(!parts.add(ipc::AwaitParts{3, {1}}));
}

TEST_CASE("a part that has failed keeps its checkpoint from being committed, but no earlier one") {
  supervisor::CheckpointParts parts;
  parts.add(ipc::PartWritten{1, 1, ""});
  parts.add(ipc::PartWritten{1, 0, "the disk is full"});
  parts.add(ipc::PartWritten{1, 3, ""});
  CHECK(parts.add(ipc::AwaitParts{1, {1}}).value().error.empty());
  CHECK(parts.add(ipc::AwaitParts{2, {1}}).value().error == "the disk is full");
}
