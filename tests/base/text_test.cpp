#include <gtest/gtest.h>

#include "harness/base/clock.hpp"
#include "harness/base/process/child.hpp"
#include "harness/base/process/frames.hpp"
#include "harness/base/text.hpp"

namespace gpuvet::test {
namespace {

TEST(Text, PrintableKeepsLettersAndDropsWhatXmlOrATerminalWouldTripOn) {
  EXPECT_EQ(printable("größe <&> 日本"), "größe <&> 日本");
  EXPECT_EQ(printable("a\033[2Jb\nc\x7f"), "a [2Jb c ");
  EXPECT_EQ(printable("a\xff"
                      "b\xc2\x9b"
                      "c\xef\xbf\xbf"),
            "a\uFFFDb c ");
  EXPECT_EQ(printable(std::string{"a\0b", 3}), "a b");
}

TEST(Text, AShellReadsAQuotedLineBackAsTheSameWords) {
  const std::vector<std::string> words{"plain", "", "two words", "it's", "$(touch x)", "a\nb", "*", "~"};
  const auto echoed =
      run_to_end({.words = {"/bin/sh", "-c", "printf '%s|' " + shell_line(words)}}, deadline_in(30));
  EXPECT_EQ(echoed.output, "plain||two words|it's|$(touch x)|a\nb|*|~|");
}

TEST(Frames, SurviveNoiseOddBytesAndAnySplit) {
  const Message first{{"path", "a\xff\n"}};
  const Message second{{"text", std::string(100'000, 'x')}};
  const auto stream =
      std::string{"banner\n\0gpu", 11} + encode_frame(first) + "between" + encode_frame(second);
  for (const std::size_t piece : {1U, 7U, 4096U, 1'000'000U}) {
    FrameReader reader;
    std::string noise;
    std::vector<Message> received;
    for (std::size_t start = 0; start < stream.size(); start += piece) {
      reader.feed(stream.substr(start, piece));
      while (const auto message = reader.next(noise)) received.push_back(*message);
    }
    EXPECT_TRUE(received == (std::vector{first, second})) << piece;
    EXPECT_EQ(noise, std::string("banner\n\0gpubetween", 18));
  }
}

}  // namespace
}  // namespace gpuvet::test
