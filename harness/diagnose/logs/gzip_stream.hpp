// Reads a file that may be compressed with gzip.
#pragma once

#include <zlib.h>

#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace gpuvet {

/// Unpacks gzip data as it arrives. nvidia-bug-report.sh appends one gzip member after another.
/// gzread() would wait for a pipe by itself, where the signals that Interruption blocks cannot end the wait.
class GzipStream {
 public:
  GzipStream() {
    constexpr int gzip_format = 16;
    if (inflateInit2(&stream_, MAX_WBITS + gzip_format) != Z_OK) throw std::bad_alloc{};
  }
  GzipStream(const GzipStream&) = delete;
  GzipStream& operator=(const GzipStream&) = delete;
  ~GzipStream() { inflateEnd(&stream_); }

  /// Only after unpack() has given 0.
  void feed(std::string_view bytes) {
    input_ = bytes;
    stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
    stream_.avail_in = static_cast<uInt>(input_.size());
  }

  /// Gives 0 once it needs more input, or has met damaged data.
  std::size_t unpack(std::span<char> room) {
    stream_.next_out = reinterpret_cast<Bytef*>(room.data());
    stream_.avail_out = static_cast<uInt>(room.size());
    for (int result = Z_OK; !is_damaged_ && result != Z_BUF_ERROR && stream_.avail_out == room.size();) {
      result = inflate(&stream_, Z_NO_FLUSH);
      if (result == Z_STREAM_END) inflateReset(&stream_);
      is_damaged_ = result < 0 && result != Z_BUF_ERROR;
    }
    return room.size() - stream_.avail_out;
  }

  /// Whether all that was fed so far was sound, and ended with a whole member.
  [[nodiscard]] bool is_whole() const { return !is_damaged_ && stream_.total_in == 0; }

 private:
  z_stream stream_{};
  std::string input_;
  bool is_damaged_ = false;
};

}  // namespace gpuvet
