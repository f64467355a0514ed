// Lets the result model travel between gpuvet's processes, whole and without conversions.
#pragma once

#include "harness/base/wire.hpp"
#include "harness/model/fields.hpp"

namespace gpuvet {

/// A message is the list of the fields' values, in order.
struct MessageWriter {
  Message& message;

  template <typename Value, typename Conversion = AsItIs>
  void field(std::string_view /*key*/, const Value& value, Presence /*presence*/,
             Conversion /*conversion*/ = {}) {
    message.push_back(value);
  }
  template <typename Value, typename Fields>
  void inline_object(std::string_view /*key*/, const std::optional<Value>& value, const Fields& /*fields*/) {
    message.push_back(value);
  }
};

struct MessageReader {
  const Message& message;
  std::size_t next = 0;

  template <typename Value, typename Conversion = AsItIs>
  void field(std::string_view /*key*/, Value& value, Presence /*presence*/, Conversion /*conversion*/ = {}) {
    message.at(next++).get_to(value);
  }
  template <typename Value, typename Fields>
  void inline_object(std::string_view /*key*/, std::optional<Value>& value, const Fields& /*fields*/) {
    message.at(next++).get_to(value);
  }
};

template <typename Value>
concept HasFields = requires(MessageWriter& visitor, Value& value) { visit_fields(visitor, value); };

template <HasFields Value>
void to_json(Message& message, const Value& value) {
  MessageWriter writer{message = Message::array()};
  // One list of fields serves readers and writers, so it takes no const value. A writer changes nothing.
  visit_fields(writer, const_cast<Value&>(value));
}

template <HasFields Value>
void from_json(const Message& message, Value& value) {
  MessageReader reader{message};
  visit_fields(reader, value);
}

}  // namespace gpuvet
