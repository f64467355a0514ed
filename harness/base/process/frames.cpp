#include "harness/base/process/frames.hpp"

#include <cstdint>
#include <cstring>

namespace gpuvet {
namespace {

constexpr std::string_view marker{"\0gpuvet\1", 8};
constexpr std::size_t header_size = marker.size() + sizeof(std::uint32_t);

}  // namespace

std::string encode_frame(const Message& message) {
  std::string frame{marker};
  frame.resize(header_size);
  Message::to_cbor(message, frame);
  const auto size = static_cast<std::uint32_t>(frame.size() - header_size);
  std::memcpy(&frame[marker.size()], &size, sizeof size);
  return frame;
}

std::optional<Message> FrameReader::next(std::string& noise) {
  std::size_t start = pending_.find(marker.front());
  while (start != std::string::npos && !marker.starts_with(pending_.substr(start, marker.size()))) {
    start = pending_.find(marker.front(), start + 1);
  }
  noise.append(pending_, 0, start);
  pending_.erase(0, start);
  if (pending_.size() < header_size) return std::nullopt;

  std::uint32_t size = 0;
  std::memcpy(&size, &pending_[marker.size()], sizeof size);
  if (pending_.size() < header_size + size) return std::nullopt;
  auto message = Message::from_cbor(std::string_view{pending_}.substr(header_size, size));
  pending_.erase(0, header_size + size);
  return std::make_optional(std::move(message));
}

}  // namespace gpuvet
