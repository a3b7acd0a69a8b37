#include "fit.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <limits>

#include "inputs.hpp"

namespace mlp {
namespace {

stoker::ShapeView field_shape(const stoker_field& field) {
  return {field.shape, static_cast<std::size_t>(field.ndim)};
}
std::size_t field_width(const stoker_field& field) {
  return stoker::element_count(field_shape(field));
}
bool is_one_integer(const stoker_field& field) {
  return field.dtype.code != kDLFloat && field_width(field) == 1;
}

const stoker_field& usable_field(const stoker_set& set, const char* name) {
  const stoker_field* field = stoker::find_field(set, name);
  if (field == nullptr) {
    std::string present;
    for (const stoker_field* other : std::span(set.fields, set.field_count)) {
      present += fmt::format("{}{}", present.empty() ? "" : ", ", other->name);
    }
    throw stoker::BadInput(fmt::format(
        "it reads the fields x and y, but data.{} has no {}, only {}; rename the fields", set.name,
        name, present));
  }
  if (field->layout != STOKER_DENSE || !can_convert(field->dtype) || field_width(*field) == 0 ||
      field_width(*field) > std::size_t{std::numeric_limits<int>::max()}) {
    throw stoker::BadInput(
        fmt::format("{} must hold the same number of integers or floats in each sample, one at "
                    "least; use a transform, as resize, crop or cast, or choose another model",
                    field_text(set, *field)));
  }
  return *field;
}

Loss choose_loss(const stoker::Options& options, const stoker_field& y) {
  const auto asked = options.get<std::string>("loss");
  if (asked == "auto") {
    return is_one_integer(y) ? Loss::cross_entropy : Loss::mse;
  }
  return asked == "mse" ? Loss::mse : Loss::cross_entropy;
}

void check_labels(const stoker_set& set, std::size_t outputs, bool stated) {
  const stoker_field& y = usable_field(set, "y");
  if (!is_one_integer(y)) {
    throw stoker::BadInput(
        fmt::format(
            R"(cross-entropy needs one integer label a sample, but {} holds {} of the shape {}; use loss = "mse")",
            field_text(set, y), y.dtype.code == kDLFloat ? "floats" : "integers",
            stoker::shape_text(field_shape(y))),
        "loss");
  }
  if (outputs == 0) {
    throw stoker::BadInput(
        fmt::format(
            R"({} doesn't say how many classes it has; set model.outputs to that number, or use loss = "mse")",
            field_text(set, y)),
        "outputs");
  }
  if (static_cast<std::size_t>(y.classes) > outputs) {
    throw stoker::BadInput(
        fmt::format("{} has labels up to {}, which is out of range for the {} classes {}; fix the "
                    "data, or set model.outputs = {}",
                    field_text(set, y), y.classes - 1, outputs,
                    stated ? "of model.outputs" : "of the training set", y.classes),
        "outputs");
  }
}

void check_width(const stoker_set& set, const char* name, std::size_t wanted,
                 const std::string& because) {
  const stoker_field& field = usable_field(set, name);
  if (field_width(field) != wanted) {
    throw stoker::BadInput(
        fmt::format("{} has the shape {}, or {} numbers a sample, but the model needs {}, {}; use "
                    "data of one shape",
                    field_text(set, field), stoker::shape_text(field_shape(field)),
                    field_width(field), wanted, because));
  }
}

void check_size(const Architecture& architecture) {
  constexpr double bytes_per_parameter = 16;  // the parameter, its gradient and two moments
  double parameters = 0;
  for (std::size_t layer = 1; layer < architecture.widths.size(); ++layer) {
    parameters += static_cast<double>(architecture.widths[layer]) *
                  static_cast<double>(architecture.widths[layer - 1] + 1);
  }
  const double memory =
      static_cast<double>(::sysconf(_SC_PHYS_PAGES)) * static_cast<double>(::sysconf(_SC_PAGESIZE));
  if (parameters * bytes_per_parameter > memory) {
    throw stoker::BadInput(
        fmt::format(
            "{:.0f} parameters need {:.0f} bytes, and this machine has {:.0f}; use narrower layers",
            parameters, parameters * bytes_per_parameter, memory),
        "hidden");
  }
}

}  // namespace

Architecture fit_architecture(const stoker::Context& context) {
  if (context.run->total_steps == STOKER_UNKNOWN_COUNT &&
      context.options.get<std::string>("schedule") == "cosine") {
    throw stoker::BadInput(
        "a cosine needs the run's length, which a stream leaves open; set train.steps", "schedule");
  }
  const stoker_set& train = *context.sets().front();
  const stoker_field& x = usable_field(train, "x");
  const stoker_field& y = usable_field(train, "y");
  Architecture architecture{context.options.get<std::vector<std::size_t>>("hidden"),
                            choose_loss(context.options, y)};
  const bool stated = context.options.has("outputs");
  const std::size_t outputs = context.options.get(
      "outputs",
      architecture.loss == Loss::mse ? field_width(y) : static_cast<std::size_t>(y.classes));
  architecture.widths.insert(architecture.widths.begin(), field_width(x));
  architecture.widths.push_back(outputs);

  for (const stoker_set* set : context.sets()) {
    check_width(*set, "x", field_width(x), "as in " + field_text(train, x));
    if (context.task == STOKER_TASK_PREDICT) {
      continue;
    }
    if (architecture.loss == Loss::cross_entropy) {
      check_labels(*set, outputs, stated);
    } else {
      check_width(*set, "y", outputs,
                  stated ? "as model.outputs says" : "as in " + field_text(train, y));
    }
  }
  check_size(architecture);
  return architecture;
}

}  // namespace mlp
