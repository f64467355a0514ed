// Messages on a pipe. They are CBOR, so that paths and process names keep their bytes, behind a marker, so
// that whatever an image's start-up scripts print does no harm.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "harness/base/wire.hpp"

namespace gpuvet {

std::string encode_frame(const Message& message);

class FrameReader {
 public:
  void feed(std::string_view bytes) { pending_ += bytes; }

  /// The next whole message. Bytes that belong to no message are added to `noise`.
  std::optional<Message> next(std::string& noise);

 private:
  std::string pending_;
};

}  // namespace gpuvet
