#include "host/plugin/checkpoint_reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stoker/cpp/tensor.hpp>

#include "host/plugin/errors.hpp"

namespace stoker::plugin {

CheckpointReader::CheckpointReader(const checkpoint::Opened& opened, std::string prefix)
    : stoker_state_reader{}, opened(&opened), prefix(std::move(prefix)) {
  using Self = stoker_state_reader*;
  static constexpr auto of = [](Self self) { return static_cast<CheckpointReader*>(self); };
  static constexpr auto view = [](Self self, const char* group, const char* name,
                                  bool with_values) noexcept -> const DLTensor* {
    try {
      const checkpoint::WholeTensor* whole = of(self)->group_named(group).find(name);
      return whole == nullptr ? nullptr : of(self)->view_of(*whole, with_values);
    } catch (const std::exception& thrown) {
      of(self)->opened->damage = thrown.what();
      return nullptr;
    }
  };
  size = sizeof(stoker_state_reader);
  get = [](Self self, const char* group, const char* name) {
    return view(self, group, name, true);
  };
  describe = [](Self self, const char* group, const char* name) {
    return view(self, group, name, false);
  };
  name_at = [](Self self, const char* group, std::size_t position) noexcept {
    const auto& tensors = of(self)->group_named(group).tensors();
    return position < tensors.size() ? tensors[position].name.c_str() : nullptr;
  };
  read = [](Self self, const char* group, const char* name, const std::int64_t* offsets,
            const DLTensor* slice, stoker_error* error) {
    return answering(error, [&] {
      const checkpoint::WholeTensor* whole = of(self)->group_named(group).find(name);
      if (whole == nullptr || !same_dtype(whole->dtype, slice->dtype) ||
          slice->device.device_type != kDLCPU || !is_contiguous(*slice)) {
        throw failed(fmt::format(
            "cannot read the tensor '{}' into that slice; it must be contiguous, in host memory, "
            "and of the stored type",
            name));
      }
      const auto axes = static_cast<std::size_t>(slice->ndim);
      whole->read({offsets, axes}, {slice->shape, axes},
                  static_cast<char*>(slice->data) + slice->byte_offset);
    });
  };
}

const DLTensor* CheckpointReader::view_of(const checkpoint::WholeTensor& whole, bool with_values) {
  DLTensor view{nullptr,
                {kDLCPU, 0},
                static_cast<int>(whole.shape.size()),
                whole.dtype,
                const_cast<std::int64_t*>(whole.shape.data()),
                nullptr,
                0};
  const checkpoint::Tensor* stored = whole.in_one_piece();
  if (with_values && stored == nullptr) {
    view.data = made_bytes.emplace_back(whole.bytes(), '\0').data();
    whole.read(std::vector<std::int64_t>(whole.shape.size()), whole.shape,
               made_bytes.back().data());
  } else if (with_values && secret_marks != nullptr && whole.name == state_tree_name &&
             !SecretMarks::first_name_in(stored->bytes).empty()) {
    view.data = made_bytes.emplace_back(secret_marks->restore(std::string(stored->bytes))).data();
    view.ndim = 1;
    view.shape = &made_lengths.emplace_back(std::ssize(made_bytes.back()));
  } else if (with_values) {
    view.data = const_cast<char*>(stored->bytes.data());
  }
  return &views.emplace_back(view);
}

bool CheckpointReader::has_any_group() const {
  return std::any_of(opened->files.begin(), opened->files.end(), [&](const auto& file) {
    const std::string& stem = file.first;
    const std::string group =
        stem.starts_with(prefix)
            ? stem.substr(prefix.size(), stem.find('.', prefix.size()) - prefix.size())
            : "";
    return stem == prefix + group || stem == checkpoint::stem_for_rank(prefix + group, rank) ||
           checkpoint::sharded_stem_in(stem) == prefix + group;
  });
}

const checkpoint::Group& CheckpointReader::group_named(const char* group) {
  const auto [known, is_new] = groups.try_emplace(group);
  if (is_new) {
    const std::string own = checkpoint::stem_for_rank(prefix + group, rank);
    try {
      known->second = opened->group(opened->lists(own) ? own : prefix + group);
    } catch (const Failure& failure) {
      opened->damage = failure.what();
    }
  }
  return known->second;
}

}  // namespace stoker::plugin
