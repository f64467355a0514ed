// The few range operations that C++20 leaves out.
#pragma once

#include <algorithm>
#include <functional>
#include <ranges>
#include <type_traits>
#include <vector>

namespace gpuvet {

template <typename Range, typename Value, typename Projection = std::identity>
bool has(const Range& range, const Value& value, Projection projection = {}) {
  return std::ranges::find(range, value, projection) != std::ranges::end(range);
}

/// The first element whose projection equals `value`, or null.
template <typename Range, typename Value, typename Projection>
auto* find_by(Range& range, const Value& value, Projection projection) {
  const auto found = std::ranges::find(range, value, projection);
  return found == std::ranges::end(range) ? nullptr : &*found;
}

template <typename Range, typename Projection>
auto mapped(const Range& range, Projection projection) {
  using Value = std::invoke_result_t<Projection, std::ranges::range_reference_t<const Range>>;
  std::vector<std::decay_t<Value>> values;
  std::ranges::transform(range, std::back_inserter(values), projection);
  return values;
}

template <typename Range, typename Predicate>
auto filtered(const Range& range, Predicate predicate) {
  std::vector<std::ranges::range_value_t<Range>> values;
  std::ranges::copy_if(range, std::back_inserter(values), std::move(predicate));
  return values;
}

/// The upper one of an even number. There must be at least one value.
template <typename Value>
Value median_of(std::vector<Value> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

template <typename Value>
void append(std::vector<Value>& values, const std::vector<Value>& more) {
  values.insert(values.end(), more.begin(), more.end());
}

template <typename Value>
std::vector<Value> distinct(const std::vector<Value>& values) {
  std::vector<Value> first_of_each;
  for (const auto& value : values) {
    if (!has(first_of_each, value)) first_of_each.push_back(value);
  }
  return first_of_each;
}

}  // namespace gpuvet
