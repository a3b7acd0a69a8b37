#include "tools/plugin_test/checks/transforms.hpp"

#include <algorithm>

#include "host/plugin/transform.hpp"
#include "tools/plugin_test/checks/finding.hpp"

namespace stoker::plugin_test {
namespace {

// Returns whether the transform has left its input unchanged.
bool apply_into(CheckedBuffers& buffers, plugin::Transform& transform, const Case& which,
                const Piece& input) {
  CheckedBuffers views(1, 0);
  auto* copy = static_cast<char*>(views.place(0, input.shape, input.bytes.size()));
  std::ranges::copy(input.bytes, copy);
  struct Checked : stoker_edit {
    CheckedBuffers* buffers;
    const plugin::FieldInfo* output;
  } edit{{sizeof(stoker_edit), copy, input.shape.data(), which.pass, 0, nullptr},
         &buffers,
         &transform.output()};
  edit.allocate = [](stoker_edit* self, const std::int64_t* shape, void** data,
                     stoker_error* error) {
    const Checked& own = *static_cast<Checked*>(self);
    return plugin::answering(error, [&] { *data = own.buffers->place(0, *own.output, shape); });
  };
  transform.apply(edit, which.random_key);
  if (!buffers.has(0)) {
    throw failed("it has written no result");
  }
  return !views.overrun() && views.pieces().front() == input;
}

// Returns the input with every byte changed that the transform has said it won't read: zeros become
// ones, and all else zeros. Returns nothing if the transform needs the whole input.
std::optional<Piece> cut_to_needs(plugin::Transform& transform, const Case& which,
                                  std::size_t element_bytes) {
  Piece input = which.input.front();
  std::vector<std::int64_t> first(input.shape.size());
  std::vector<std::int64_t> count = input.shape;
  transform.narrow_to_needs(input.shape.data(), which.random_key, first.data(), count.data());
  if (count == input.shape) {
    return std::nullopt;
  }
  for (std::size_t at = 0; at < input.bytes.size(); ++at) {
    auto rest = static_cast<std::int64_t>(at / element_bytes);
    for (std::size_t axis = input.shape.size(); axis-- > 0; rest /= input.shape[axis]) {
      if (const std::int64_t place = rest % input.shape[axis] - first[axis];
          place < 0 || place >= count[axis]) {
        input.bytes[at] = input.bytes[at] == 0 ? 1 : 0;
        break;
      }
    }
  }
  return input;
}

bool keeps_to_needs(plugin::Transform& transform, const Case& which, std::size_t element_bytes) {
  const auto result_of = [&](const Piece& input) {
    CheckedBuffers buffers(1, 0);
    apply_into(buffers, transform, which, input);
    return buffers.pieces();
  };
  const std::optional<Piece> cut = cut_to_needs(transform, which, element_bytes);
  const Pieces whole = cut ? result_of(which.input.front()) : Pieces();
  // A transform whose results don't repeat has been reported for that already.
  return !cut || result_of(*cut) == whole || result_of(which.input.front()) != whole;
}

}  // namespace

FieldCases try_transform(const config::TransformSettings& settings, const FieldCases& field,
                         const Setting& setting) {
  const std::string& table = settings.use.table;
  plugin::Transform transform(settings, *setting.services);
  FieldCases result{transform.describe(field.info), {}};
  std::string problem;
  const Writer writer{table, {field.info.name}, [&](const Case& which, CheckedBuffers& buffers) {
                        if (!apply_into(buffers, transform, which, which.input.front())) {
                          problem = "it wrote to its input, in " + which.text();
                        }
                        return true;
                      }};
  result.cases = examine(writer, field.cases, setting);
  if (setting.is_second) {
    return result;
  }
  for (const Case& which : field.cases) {
    const bool was_written = std::ranges::count(result.cases, which.index, &Case::index) > 0;
    if (problem.empty() && was_written &&
        !keeps_to_needs(transform, which, field.info.element_bytes())) {
      problem =
          "its result depends on elements outside the box that `needs` gives, in " + which.text();
    }
  }
  send_record(*setting.services->child,
              finding(table, "input", problem.empty() ? Verdict::ok : Verdict::failed, problem));
  return result;
}

}  // namespace stoker::plugin_test
