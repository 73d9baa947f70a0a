#include "core/host/data_loader/dataset.hpp"

#include <algorithm>
#include <format>
#include <set>

#include "core/host/plugin/library.hpp"

namespace plugbench {

std::string field_fault(const PbField& field) {
  constexpr int32_t highest_rank = 16;
  if (field.type.bits == 0 || field.type.bits % 8 != 0 || field.type.lanes != 1) {
    return "has a type that is not whole bytes in one lane";
  }
  if (field.rank < 0 || field.rank > highest_rank || (field.rank > 0 && field.shape == nullptr)) {
    return "has a rank of " + std::to_string(field.rank) + " and no shape to match";
  }
  const pb::Shape shape(field.shape, field.shape + field.rank);
  if (std::ranges::any_of(shape, [](int64_t length) { return length < 1; })) {
    return "has the shape " + pb::to_string(shape) + "; every length must be at least 1";
  }
  if (field.classes > 0 && field.type != pb::int64) {
    return "has classes, so it must be int64 and not " + pb::to_string(field.type);
  }
  return {};
}

namespace {

// Says what is wrong, or returns an empty text.
std::string info_fault(const PbDatasetInfo* info) {
  if (info == nullptr || info->size < least_size<PbDatasetInfo>) {
    return "its info is null or too small";
  }
  if (info->length < 1) {
    return "it has " + std::to_string(info->length) + " samples, and needs at least 1";
  }
  if (info->field_count < 1 || info->fields == nullptr) {
    return "it declares no fields";
  }
  std::set<std::string> names;
  for (int64_t i = 0; i < info->field_count; ++i) {
    const PbField* field = info->fields[i];
    if (field == nullptr || field->size < least_size<PbField> || field->name == nullptr) {
      return "field " + std::to_string(i) + " is null, too small or without a name";
    }
    const std::string fault =
        names.insert(field->name).second ? field_fault(*field) : "is declared twice";
    if (!fault.empty()) {
      return "field '" + std::string(field->name) + "' " + fault;
    }
  }
  return {};
}

}  // namespace

Dataset::Dataset(std::string name, const PbDatasetInterface& table, const PbDatasetRequest& request,
                 bool for_network)
    : name_(std::move(name)),
      table_(table),
      for_network_(for_network),
      model_lists_inputs_(request.usual_field_count > 0) {
  require_slots(
      name_,
      {{"open", table.open}, {"close", table.close}, {"info", table.info}, {"fill", table.fill}});
  void* opened = nullptr;
  call_as(name_, table.open, &request, &opened);
  handle_ = Handle(opened, table.close);
  raw_info_ = table.info(opened);
  if (const std::string fault = info_fault(raw_info_); !fault.empty()) {
    throw pb::Error(name_ + ": " + fault);
  }
  info_ = pb::unpack(*raw_info_);
}

void Dataset::fill(const PbContext& context, const PbFill& fill) const {
  call_as(name_, table_.fill, handle_.get(), &context, &fill);
  for (size_t index = 0; index < info_.fields.size(); ++index) {
    const pb::Field& field = info_.fields[index];
    const pb::Tensor tensor(fill.fields[index]);
    const auto* labels = static_cast<const int64_t*>(fill.fields[index].data);
    // Any other model was promised labels that it can index by.
    const bool may_ignore =
        field.name == "target" && (model_lists_inputs_ || (for_network_ && !field.shape.empty()));
    for (int64_t i = 0, count = field.classes > 0 ? tensor.count() : 0; i < count; ++i) {
      if ((labels[i] < 0 || labels[i] >= field.classes) &&
          (!may_ignore || labels[i] != ignored_label)) {
        throw pb::Error(std::format(
            "{}: sample {} has the label {} in field '{}', whose labels run from 0 to {}", name_,
            fill.samples[i / tensor.row_count()], labels[i], field.name, field.classes - 1));
      }
    }
  }
}

void Dataset::report(const PbReport* report) const {
  if (table_.report != nullptr) {
    call_as(name_, table_.report, handle_.get(), report);
  }
}

}  // namespace plugbench
