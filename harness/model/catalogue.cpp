#include "harness/model/catalogue.hpp"

#include <array>
#include <stdexcept>

#include "harness/base/ranges.hpp"

namespace gpuvet {

std::span<const FindingType> catalogue() {
  static constexpr std::array all{
#define GPUVET_FINDING(name, ...) codes::name,
#include "harness/model/catalogue_entries.hpp"
#undef GPUVET_FINDING
  };
  return all;
}

const FindingType& finding_type(std::string_view code) {
  const auto all = catalogue();
  const auto* type = find_by(all, code, &FindingType::code);
  if (type == nullptr) throw std::logic_error{"no finding has the code " + std::string{code}};
  return *type;
}

Finding finding(const FindingType& type, std::string message) {
  return {.code = std::string{type.code},
          .message = std::move(message),
          .action = type.action,
          .remedy = std::string{type.remedy}};
}

}  // namespace gpuvet
