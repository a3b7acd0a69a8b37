#include "launch/probe/survey.hpp"

#include <optional>

#include "foundation/base/checksum.hpp"
#include "host/plugin/errors.hpp"
#include "host/plugin/library.hpp"
#include "host/plugin/shapes.hpp"
#include "rank/collective/device_link.hpp"
#include "rank/device/kinds.hpp"

namespace stoker::probe {
namespace {

void list_cards(Value& answer) {
  const device::CudaModule& cuda = device::cuda();
  for (const device::Card& card : cuda.cards()) {
    answer.slot("cards").push(Value::table(
        {{"name", card.name}, {"uuid", checksum(card.uuid)}, {"memory_bytes", card.memory_bytes}}));
  }
  answer.set("driver", cuda.driver_version());
}

// Cheap checks come first, since starting CUDA or loading a model's libraries takes a second.
void require_device(const std::string& kind, const std::optional<stoker_model_api>& model,
                    Value& answer) {
  if (model && model->check_device == nullptr) {
    throw bad_input("the model runs only on the CPU");
  }
  if (kind == "cuda") {
    list_cards(answer);
  }
  if (plugin::ErrorSink error;
      model && model->check_device(plugin::device_type_of(kind), &error) != STOKER_OK) {
    throw bad_input("the model cannot run there: " + error.text);
  }
}

}  // namespace

Value survey(const Survey& request) {
  std::optional<stoker_model_api> model;
  if (!request.library.empty()) {
    model = plugin::at_our_size(
        static_cast<const stoker_model_api*>(plugin::load(request.library, "model").api));
  }
  Value answer = Value::table({{"spans_ranks", !model || model->spans_ranks != 0},
                               {"takes_packed", !model || model->takes_packed != 0}});
  try {
    if (request.device != "cpu") {
      require_device(request.device, model, answer);
    }
  } catch (const std::exception& thrown) {
    answer.set("problem", thrown.what());
  }
  try {
    if (request.with_nccl) {
      answer.set("nccl", collective::nccl().version());
    }
  } catch (const Failure& failure) {
    answer.set("nccl_problem", failure.what());
  }
  return answer;
}

}  // namespace stoker::probe
