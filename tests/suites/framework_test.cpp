// A real Python, with a module that answers as PyTorch does.
#include <fmt/format.h>

#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

class Framework : public ProgramTest {
 protected:
  Framework() {
    environment["PATH"] =
        fs::path{write_script("bin/python3", "exec '" GPUVET_PYTHON "' -S \"$@\"")}.parent_path();
  }

  Outcome with_torch(const std::string& cuda, const std::string& uuids, const std::string& init = "pass") {
    environment["PYTHONPATH"] = fs::path{write("site/torch.py", fmt::format(R"(
from types import SimpleNamespace as Space
print("a warning that is not JSON")
__version__ = "2.8.0"
version = Space(cuda={})
uuids = {}
def init():
    {}
cuda = Space(init=init, device_count=lambda: len(uuids), get_device_properties=lambda i: Space(uuid=uuids[i]))
)",
                                                                            cuda, uuids, init))}
                                    .parent_path();
    return quick("single-h100", {"--only", "framework.*"});
  }
};

TEST_F(Framework, RunsOnlyOnRequestAndSkipsWithoutPyTorch) {
  EXPECT_EQ(quick("single-h100", {"--only", "*"}).statuses("framework."), "");
  const auto outcome = quick("single-h100", {"--only", "framework", "--only", "driver", "--gpu-flag", "nv"});
  EXPECT_THAT(outcome, Passes());
  EXPECT_EQ(outcome.checks("framework.").size(), 2);
  EXPECT_EQ(outcome.statuses("framework."), "skip");
  EXPECT_EQ(quick("single-h100", {"--require", "framework.*"}).status, 1);
}

TEST_F(Framework, ComparesPyTorchsGpusWithCudas) {
  const auto uuid = gpus_of("single-h100").at(0).at("uuid").get<std::string>().substr(4);
  EXPECT_THAT(with_torch("'12.8'", "['" + uuid + "']"), Passes());
  EXPECT_THAT(with_torch("None", "[]"), EndsWith(1, "framework.cpu-only-build"));
  EXPECT_THAT(with_torch("'12.8'", "[]"), EndsWith(1, "framework.no-device"));
  EXPECT_THAT(with_torch("'12.8'", "['00000000-aaaa']"), EndsWith(1, "framework.no-device"));
  const auto too_new =
      with_torch("'13.0'", "[]", "raise RuntimeError('The NVIDIA driver on your system is too old')");
  ASSERT_THAT(too_new, EndsWith(1, "framework.no-device"));
  EXPECT_THAT(too_new.first_finding().at("message"), HasSubstr("too old"));
}

TEST_F(Framework, TheImagesPyTorchIsTriedUnaskedButCanThenOnlyWarn) {
  const auto image = own_image();
  // The image has no Python, so a program stands in that answers as the probe does.
  fs::copy_file(GPUVET_CPU_ONLY_PYTHON, fs::path{image} / "usr/bin/python3");
  const Words options{"--image",  image,    "--gpu-flag", "nv",     "--skip",
                      "teardown", "--skip", "nccl",       "--skip", "memory"};
  const auto unasked = quick(tiny("single-h100", 1), options);
  EXPECT_THAT(unasked, Passes());
  EXPECT_THAT(unasked.codes("warning"), testing::Contains("framework.cpu-only-build"));
  EXPECT_EQ(unasked.checks("framework.").size(), 1);
  EXPECT_THAT(quick(tiny("single-h100", 1), options + Words{"--only", "framework"}),
              EndsWith(1, "framework.cpu-only-build"));
}

TEST_F(Framework, APythonThatDiesIsInconclusive) {
  EXPECT_EQ(with_torch("'12.8'", "[]", "import os; os.abort()").status, 3);
}

}  // namespace
}  // namespace gpuvet::test
