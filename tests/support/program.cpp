#include "tests/support/program.hpp"

#include <fmt/ranges.h>

#include <csignal>
#include <pugixml.hpp>
#include <set>

#include "harness/base/process/tree.hpp"

namespace gpuvet::test {
namespace {

void expect_junit_to_agree(const Outcome& outcome) {
  pugi::xml_document document;
  ASSERT_TRUE(document.load_string(outcome.junit.c_str()));
  std::map<std::string, pugi::xml_node> cases;
  for (const auto& found : document.select_nodes("//testcase")) {
    const std::string class_name = found.node().attribute("classname").value();
    cases[class_name.substr(class_name.rfind('.') + 1) + " " + found.node().attribute("name").value()] =
        found.node();
  }
  ASSERT_EQ(cases.size(), outcome.report.at("checks").size());
  const Environment elements{
      {"pass", ""}, {"fail", "failure"}, {"inconclusive", "error"}, {"skip", "skipped"}};
  for (const auto& check : outcome.report.at("checks")) {
    const auto key = check.at("mode").get<std::string>() + " " + check.at("name").get<std::string>();
    const auto result = cases[key].select_node("failure|error|skipped").node();
    EXPECT_TRUE(cases[key]) << key;
    EXPECT_EQ(result.name(), elements.at(check.at("status"))) << key;
  }
}

std::mt19937 generator_for_this_test() {
  const auto* info = testing::UnitTest::GetInstance()->current_test_info();
  const auto origin = variable("GPUVET_TEST_SEED").value_or("1") + info->test_suite_name() + info->name();
  std::seed_seq seeds(origin.begin(), origin.end());
  return std::mt19937{seeds};
}

}  // namespace

Words operator+(Words words, const Words& more) {
  append(words, more);
  return words;
}

void PrintTo(const Outcome& outcome, std::ostream* stream) {
  *stream << "status " << outcome.status << '\n' << outcome.out << outcome.err;
}

Words Outcome::codes(const std::string& severity) const {
  Words found;
  for (const auto& finding : report.is_object() ? report.at("findings") : json::array()) {
    if (finding.at("severity") == severity) found.push_back(finding.at("code"));
  }
  return found;
}

json Outcome::first_finding() const { return report.at("findings").at(0); }

std::vector<json> Outcome::checks(const std::string& prefix, const std::string& mode) const {
  return filtered(report.at("checks").get<std::vector<json>>(), [&](const json& check) {
    return check.at("name").get<std::string>().starts_with(prefix) &&
           (mode.empty() || check.at("mode") == mode);
  });
}

std::string Outcome::statuses(const std::string& prefix, const std::string& mode) const {
  std::set<std::string> seen;
  for (const auto& check : checks(prefix, mode)) seen.insert(check.at("status").get<std::string>());
  return fmt::to_string(fmt::join(seen, "+"));
}

ProgramTest::ProgramTest() : random_{generator_for_this_test()} {
  environment = {{"PATH", "/usr/bin:/bin"}, {"HOME", folder() / "home"}, {"TMPDIR", temporary()}};
  // Slurm's commands refuse an empty file, so that no test can reach a real controller.
  environment["SLURM_CONF"] = write("slurm/slurm.conf", "");
  for (const char* name : {"ASAN_OPTIONS", "TSAN_OPTIONS"}) {
    if (const auto options = variable(name)) environment[name] = *options;
  }
  std::signal(SIGPIPE, SIG_IGN);
  adopt_orphans();
  fs::create_directories(temporary());
  fs::create_directories(folder() / "home");
}

Command ProgramTest::command_for(const Words& words) const {
  return {.words = Words{"/bin/sh", "-c", R"(exec "$@" >"$0/stdout" 2>"$0/stderr")", folder()} + words,
          .environment = environment};
}

Outcome ProgramTest::execute(const Words& words) {
  remove_tree(out());
  Child child{command_for(words)};
  return finish(child);
}

Outcome ProgramTest::finish(Child& child) {
  for (const auto deadline = deadline_in(command_seconds); !child.exit_status() && !has_passed(deadline);)
    Child::wait_for_news({&child});
  const auto left =
      filtered(descendants_of(getpid()), [](const Process& process) { return !process.is_dead(); });
  EXPECT_THAT(mapped(left, &Process::name), testing::IsEmpty()) << "processes were left";
  EXPECT_THAT(list_folder(temporary()).value_or(std::vector<fs::path>{}), testing::IsEmpty())
      << "files were left";
  const auto status = child.exit_status().value_or(ExitStatus{.code = -1});
  EXPECT_EQ(read_file(folder() / "home/containers-left").value_or(""), "") << "containers were left";
  child.end({});
  end_process_tree(getpid(), {});

  Outcome outcome{.status = status.signal == 0 ? status.code : -status.signal,
                  .out = read_file(folder() / "stdout").value_or(""),
                  .err = read_file(folder() / "stderr").value_or("")};
  if (const auto text = read_file(out() + "/report.json")) {
    outcome.report = json::parse(*text);
    outcome.junit = read_file(out() + "/junit.xml").value_or("");
    expect_junit_to_agree(outcome);
    const auto lint = run_to_end({.words = {GPUVET_XMLLINT, "--noout", "--schema",
                                            source_folder / "results/junit.xsd", out() + "/junit.xml"}},
                                 deadline_in(60));
    EXPECT_TRUE(lint.is_success()) << lint.output;
  }
  return outcome;
}

Outcome ProgramTest::quick_after(const std::string& shell_command, const std::string& node,
                                 const Words& options) {
  const auto script = "set -e; NODE=$GPUVET_SIMULATED_NODE; " + shell_command + "; exec \"$@\"";
  return execute(Words{program, "simulate", node, "--", "sh", "-c", script, "sh", program, "run", "--out",
                       out(), "--level", "quick"} +
                 options);
}

std::string ProgramTest::keep_out() {
  const auto kept = folder() / fmt::format("kept{}", ++kept_folders_);
  fs::rename(out(), kept);
  return kept;
}

std::string ProgramTest::node_like(const std::string& preset, json changes) {
  changes["preset"] = preset;
  return write(fmt::format("node{}.json", ++node_files_), changes.dump());
}

std::string ProgramTest::write(const fs::path& name, const std::string& text) {
  const auto path = folder() / name;
  fs::create_directories(path.parent_path());
  replace_file(path, text);
  return path;
}

std::string ProgramTest::write_script(const fs::path& name, const std::string& body) {
  auto path = write(name, "#!/bin/sh\n" + body + '\n');
  fs::permissions(path, fs::perms::owner_exec, fs::perm_options::add);
  return path;
}

std::string ProgramTest::own_image() {
  // Characters that --bind, --mount or a shell could trip over.
  const auto image = folder() / "my image, \"v1\"";
  fs::copy(build_folder / "share/gpuvet/minimal-image", image,
           fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  return image;
}

void ProgramTest::use_runtime(const std::string& name) {
  if (name == "podman") {
    if (!variable("CI") && (geteuid() != 0 || !path_exists(source_folder / ".toolchain/podman")))
      GTEST_SKIP() << "this needs root, and the Podman that `make test` installs";
    wrapper = {source_folder / "tests/support/own-podman.sh"};
    return;
  }
  const auto enroot = find_program("enroot");
  if (!enroot) GTEST_SKIP() << "enroot is not on PATH";
  environment["PATH"] += ":" + enroot->parent_path().string();
  environment["XDG_RUNTIME_DIR"] = folder() / "home";
}

Words ProgramTest::as_ordinary_user(const fs::path& tree) {
  const auto apptainer = fs::canonical(build_folder / "libexec/gpuvet/apptainer");
  if (geteuid() != 0) {
    environment["PATH"] += ":" + apptainer.parent_path().string();
    return {tree / "bin/gpuvet"};
  }
  // Root becomes nobody, who may be unable to reach the checkout, and so is shown its parts under a new name.
  for (const auto& path : {folder(), temporary(), folder() / "home"}) fs::permissions(path, fs::perms::all);
  fs::create_directories(folder() / "shared apps");
  fs::create_directories(folder() / "runtime");
  environment["PATH"] = (folder() / "runtime/bin").string() + ":/usr/bin:/bin";
  const std::string script =
      R"(mount --bind -o ro "$1" "$0/shared apps" && mount --bind "$2" "$0/runtime" && shift 2 &&
      cd "$0" && exec setpriv --reuid 65534 --regid 65534 --clear-groups "$0/shared apps/bin/gpuvet" "$@")";
  return {"unshare", "--mount", "sh", "-c", script, folder(), tree, apptainer.parent_path().parent_path()};
}

fs::path ProgramTest::install() {
  EXPECT_EQ(
      execute({GPUVET_CMAKE, "--install", build_folder, "--strip", "--prefix", folder() / "first"}).status,
      0);
  fs::rename(folder() / "first", folder() / "moved tree");
  return folder() / "moved tree";
}

json ProgramTest::gpus_of(const std::string& node) {
  return quick(node, {"--only", "visibility"}).report.at("gpus");
}

void ProgramTest::expect_valid_json_report() {
  const auto schema = build_folder / "share/gpuvet/report.schema.json";
  const auto lint = run_to_end(
      {.words = {GPUVET_CHECK_JSONSCHEMA, "--schemafile", schema, out() + "/report.json"}}, deadline_in(120));
  EXPECT_TRUE(lint.is_success()) << lint.output;
}

}  // namespace gpuvet::test
