// Lets a plain struct travel between gpuvet's processes. Both ends are one build, so this is no contract.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#define GPUVET_WIRE NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE
/// For a struct that users also save. Its members' names are a contract, and an older file may lack some.
#define GPUVET_STORED NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT

template <typename Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  template <typename Json>
  static void to_json(Json& json, const std::optional<Value>& value) {
    json = value ? Json(*value) : Json();
  }
  template <typename Json>
  static void from_json(const Json& json, std::optional<Value>& value) {
    value = json.is_null() ? std::nullopt : std::optional<Value>{json.template get<Value>()};
  }
};

namespace gpuvet {

using Message = nlohmann::json;

}  // namespace gpuvet
