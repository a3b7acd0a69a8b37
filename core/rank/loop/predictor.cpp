#include "rank/loop/predictor.hpp"

#include <fmt/core.h>

#include <cstring>
#include <stoker/cpp/elements.hpp>

namespace stoker::loop {

Predictor::Predictor(const data::Plan& plan, plugin::Services& services, device::Device* device)
    : stoker_outputs{sizeof(stoker_outputs), nullptr, nullptr},
      device_(device),
      spool_(std::get<ipc::task::Evaluate>(services.child->job().task).spools.at(plan.rank)) {
  const std::string& wanted =
      std::get<ipc::task::Evaluate>(services.child->job().task).sets.front();
  const config::SetSettings& set =
      *std::ranges::find(plan.settings.sets, wanted, &config::SetSettings::name);
  // Python's datasets name no samples, and may be costly to open.
  if (!services.in_python.has(set.use.plugin)) {
    services.muted = true;
    dataset_.emplace(plan.settings, set, services, &plan.sets.front());
    services.muted = false;
  }
  for (const plugin::FieldInfo& field : plan.sets.front().given_fields) {
    if (field.classes > 0 && (class_names_.empty() || field.name == "y")) {
      class_names_ = field.names;
    }
  }
  put = [](stoker_outputs* self, const char* name, const DLTensor* rows, stoker_error* error) {
    return plugin::answering(error, [&] { static_cast<Predictor*>(self)->keep(name, *rows); });
  };
  put_texts = [](stoker_outputs* self, const char* name, std::size_t count,
                 const char* const* texts, stoker_error* error) {
    return plugin::answering(error, [&] {
      auto& predictor = *static_cast<Predictor*>(self);
      predictor.admit(name, static_cast<std::int64_t>(count));
      predictor.spool_.add(name, {texts, texts + count});
    });
  };
}

void Predictor::begin_batch(const stoker_batch& batch) {
  indices_ = {batch.indices, batch.rows};
  predicted_names_.clear();
  spool_.begin_batch(indices_);
}

void Predictor::admit(const std::string& name, std::int64_t rows) const {
  if (rows != std::ssize(indices_)) {
    throw bad_input(
        fmt::format("the output '{}' has {} rows, but the batch has {}; give one for each sample",
                    name, rows, indices_.size()));
  }
  if (spool_.has(name)) {
    throw bad_input(fmt::format("the output '{}' is given twice; rename one", name));
  }
}

void Predictor::keep(const std::string& name, const DLTensor& tensor) {
  if (tensor.ndim == 0 || !is_contiguous(tensor) ||
      !visit_dtype(tensor.dtype, [](auto /*type*/) {})) {
    throw bad_input(fmt::format(
        "the output '{}' is {} {}; it must be contiguous real numbers, with a row for each sample",
        name, dtype_text(tensor.dtype), shape_text(shape_of(tensor))));
  }
  admit(name, tensor.shape[0]);
  std::string_view bytes(reinterpret_cast<const char*>(data_of(tensor)),
                         element_count(tensor) * (tensor.dtype.bits / 8U));
  std::string fetched;
  if (device_ != nullptr && tensor.device.device_type != kDLCPU && !bytes.empty()) {
    fetched.resize(bytes.size());
    device_->transfer(device::Direction::download, fetched.data(), bytes.data(), bytes.size());
    bytes = fetched;
  }
  spool_.add(name, tensor.dtype, shape_of(tensor).subspan(1), bytes);
  if (name == "class" && tensor.ndim == 1 && same_dtype(tensor.dtype, i64) &&
      !class_names_.empty()) {
    name_classes(bytes);
  }
}

void Predictor::name_classes(std::string_view numbers) {
  for (std::uint64_t number = 0; !numbers.empty(); numbers.remove_prefix(sizeof(number))) {
    std::memcpy(&number, numbers.data(), sizeof(number));
    predicted_names_.push_back(number < class_names_.size() ? class_names_[number] : "");
  }
}

void Predictor::end_batch() {
  if (!predicted_names_.empty() && !spool_.has("class_name")) {
    spool_.add("class_name", predicted_names_);
  }
  if (dataset_ && dataset_->names_samples() && !spool_.is_empty() && !spool_.has("name")) {
    std::vector<std::string> names;
    for (const std::uint64_t index : indices_) {
      names.emplace_back(dataset_->name(index));
    }
    spool_.add("name", names);
  }
  spool_.end_batch();
}

}  // namespace stoker::loop
