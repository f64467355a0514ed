#include "simulator/nccl/reduce.hpp"

#include <cstdint>

namespace gpuvet::simulator {
namespace {

/// The 16-bit types are added as floats, by the toolkit's own conversions.
template <typename Element, typename Working = Element>
Arithmetic arithmetic() {
  return {sizeof(Element), [](std::byte* totals, const std::byte* addends, std::size_t count) {
            auto* total = reinterpret_cast<Element*>(totals);
            const auto* addend = reinterpret_cast<const Element*>(addends);
            for (std::size_t i = 0; i < count; ++i) {
              total[i] =
                  static_cast<Element>(static_cast<Working>(total[i]) + static_cast<Working>(addend[i]));
            }
          }};
}

}  // namespace

Arithmetic arithmetic_of(ncclDataType_t type) {
  switch (type) {
    case ncclInt32:
    case ncclUint32:
      return arithmetic<std::uint32_t>();
    case ncclInt64:
    case ncclUint64:
      return arithmetic<std::uint64_t>();
    case ncclFloat16:
      return arithmetic<__half, float>();
    case ncclBfloat16:
      return arithmetic<__nv_bfloat16, float>();
    case ncclFloat32:
      return arithmetic<float>();
    case ncclFloat64:
      return arithmetic<double>();
    default:
      return {};
  }
}

}  // namespace gpuvet::simulator
