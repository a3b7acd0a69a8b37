// As a model, it appends each batch to batches-RANK, for tests/e2e/recording.py. As a transform, it
// copies a field, and has a fault where its first byte is fault_at.
#include <sstream>

#include "mischief.hpp"

namespace {

class Recorder {
 public:
  static constexpr bool spans_ranks = true;
  static void check_device(DLDeviceType /*type*/) {}

  explicit Recorder(const stoker::Context& context)
      : file_("batches-" + std::to_string(context.host.rank())) {}

  void train(stoker::Batch batch, stoker::Report report) const { evaluate(batch, report); }

  void evaluate(stoker::Batch batch, stoker::Report report) const {
    std::ostringstream header;
    std::string values;
    header << R"({"set": ")" << batch.set().name << R"(", "step": )" << batch.step()
           << R"(, "number": )" << batch.raw()->number << R"(, "indices": )"
           << stoker::shape_text(stoker::Shape(batch.indices().begin(), batch.indices().end()))
           << R"(, "fields": {)";
    for (std::size_t number = 0; number < batch.raw()->column_count; ++number) {
      const stoker::Column column(batch.raw()->columns[number]);
      header << (number > 0 ? ", " : "") << '"' << batch.raw()->columns[number]->name << R"(": [")"
             << stoker::dtype_text(column.tensor().dtype) << '"';
      for (std::size_t row = 0; row < batch.rows(); ++row) {
        header << ", " << stoker::shape_text(column.row_shape(row));
      }
      header << "]";
      values.append(static_cast<const char*>(column.host_data()),
                    stoker::element_count(column.tensor()) * column.tensor().dtype.bits / 8);
    }
    mischief::append_line(file_, header.str() + "}}\n" + values);
    report.add("loss", 0, static_cast<double>(batch.rows()));
  }

  static void save(stoker::StateWriter writer) { writer.put("model", "weight", 0.0F); }
  static void load(stoker::StateReader /*reader*/) {}

 private:
  std::string file_;
};

class Copier {
 public:
  static stoker::OptionList options() { return mischief::with_fault_options({}); }

  explicit Copier(const stoker::Options& options) : fault_(options) {}

  void apply(stoker::Rng /*rng*/, stoker::Edit edit) const {
    fault_.strike(std::to_integer<std::uint64_t>(edit.input_bytes().front()));
    std::ranges::copy(edit.input_bytes(), edit.output_bytes(edit.shape()).begin());
  }

 private:
  mischief::Fault fault_;
};

}  // namespace

extern "C" const stoker_plugin* stoker_plugin_entry(stoker_kind kind) {
  if (kind == STOKER_KIND_TRANSFORM) {
    return stoker::detail::transform_plugin<Copier>("recorder");
  }
  return kind == STOKER_KIND_MODEL ? stoker::detail::model_plugin<Recorder>("recorder") : nullptr;
}
