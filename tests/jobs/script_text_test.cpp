// What `cancel` reads from a batch script and from other jobs' dependencies.
#include "harness/jobs/script_text.hpp"

#include <gmock/gmock.h>

#include "harness/jobs/dependent_jobs.hpp"

namespace gpuvet::test {
namespace {

TEST(ScriptText, OnlyAShellThatExecsNothingStaysAShell) {
  for (const char* script :
       {"#!/bin/bash\npython train.py\n", "#!/usr/bin/env bash\r\nexec >log 2>&1\nexec 3<x\ntrain",
        "#! /bin/sh -e\n# exec train\napptainer exec x.sif train",
        "#!/usr/bin/env -S zsh -l\nfind . -exec ls"})
    EXPECT_TRUE(stays_a_shell(script)) << script;
  for (const char* script : {"#!/usr/bin/env python3\ntrain()", "#!/bin/bash\n  exec python train.py",
                             "#!/bin/sh\ncd x && exec \"$@\"", "#!/bin/sh\nif true; then exec ./a; fi", ""})
    EXPECT_FALSE(stays_a_shell(script)) << script;
}

TEST(ScriptText, ATrapMayRunOnlyIfItEndsTheScript) {
  for (const char* script :
       {"trap 'save; exit 0' INT", "trap \"echo \\\"x\\\"; exit\" TERM SIGINT\n",
        "x; trap -- 'save\nexit 1' 2",
        "stop() {\n  trap - INT\n  rm -r ${TMP}\n  exit 130 # done\n}\ntrap stop INT TERM",
        "function stop { save; exit 1; }\ntrap 'stop now' int"})
    EXPECT_TRUE(cleans_up_and_exits_on("INT", script)) << script;
  for (const char* script :
       {"trap 'save' INT; exit", "trap 'save; exit' TERM EXIT 20", "trap 'exit 0' INT", "trap '' INT",
        "# trap 'save; exit' INT", "trap 'save && exit' INT", "trap 'save; exit' INT\ntrap save INT",
        "stop() {\n  if save; then\n    exit\n  fi\n}\ntrap stop INT", "trap from_another_file INT",
        "stop() { save; }\nother() {\n  x\n  exit\n}\ntrap stop INT"})
    EXPECT_FALSE(cleans_up_and_exits_on("INT", script)) << script;
}

TEST(DependentJobs, OnlyThoseThatWaitForThisPartsSuccessCount) {
  const JobPart task{.id = "12_3", .number = "15"};
  for (const char* dependencies :
       {"afterok:12_*(unfulfilled)", "afterany:9(unfulfilled)?afterok:12_3(unfulfilled)",
        "afterok:15(unfulfilled)", "aftercorr:12_*(unfulfilled)"})
    EXPECT_TRUE(waits_for_success_of(task, "20_3", dependencies)) << dependencies;
  for (const char* dependencies :
       {"afterok:120(unfulfilled)", "afterok:12_30(unfulfilled)", "afternotok:12_*(unfulfilled)",
        "afterany:12_3(unfulfilled)", "aftercorr:12_*(unfulfilled)", "(null)"})
    EXPECT_FALSE(waits_for_success_of(task, "20_4", dependencies)) << dependencies;
}

}  // namespace
}  // namespace gpuvet::test
