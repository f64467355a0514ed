// `gpuvet audit` against what real Slurm and real containerd said of seeded random configurations. `make
// oracles` asks them again, and records their answers.
#include <fmt/ranges.h>

#include "harness/base/version.hpp"
#include "harness/diagnose/audit/engine_config.hpp"
#include "kernels/arguments.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

class Oracles : public ProgramTest {
 protected:
  /// Not pick(), since the recorded answers are for one seed.
  int draw(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }

  /// The first line of a recording is a checksum of its questions.
  static Words answers(const std::string& name, const std::string& questions,
                       const std::function<std::string()>& ask) {
    std::uint64_t checksum = 0;
    for (const char letter : questions)
      checksum = kernels::pattern_word(checksum, static_cast<unsigned char>(letter));
    const auto file = source_folder / "tests/data/oracles" / name;
    if (variable("GPUVET_ASK_ORACLES")) replace_file(file, fmt::format("{:x}\n{}", checksum, ask()));
    auto lines = split(trim(read_file(file).value()), '\n');
    EXPECT_EQ(lines.front(), fmt::format("{:x}", checksum)) << "the cases have changed; run `make oracles`";
    lines.erase(lines.begin());
    return lines;
  }

  std::string random_cores(int sockets, int size) {
    const int socket = draw(sockets);
    const auto range = [](int first, int count) { return fmt::format("{}-{}", first, first + count - 1); };
    switch (draw(16)) {
      case 0:
        return range((socket * size) + (draw(2) * size / 2), size / 2);
      case 1:
        return range(socket * size, size - 1);
      case 2:
        return range((socket * size) + draw(2), size + draw(2));
      case 3:
        return fmt::format("{},{}", range(socket * size, size), range((socket + sockets) * size, size));
      case 4:
        return range(0, sockets * size);
      case 5:
        return range(socket * size, (1 + draw(sockets - socket)) * size);
      case 6:
        return fmt::format("{},{}", range(socket * size, size / 2),
                           range((socket * size) + (size / 2), size / 2));
      default:
        return range(socket * size, size);
    }
  }

  /// Adds one node's lines.
  void add_random_node(int number, std::string& slurm_conf, std::string& gres_conf) {
    const int sockets = 1 << draw(3);
    const int size = 4 * (1 + draw(8));
    const int threads = 1 + draw(2);
    const int lines = 1 + draw(3);
    const int each_has = 1 + draw(2);
    const Words shapes{fmt::format("Sockets={} CoresPerSocket={} ThreadsPerCore={}", sockets, size, threads),
                       fmt::format("boards=1 socketsperboard={} corespersocket={} threadspercore={}", sockets,
                                   size, threads),
                       fmt::format("CPUs={} CoresPerSocket = {} \\\n  ThreadsPerCore={}",
                                   sockets * size * threads, size, threads),
                       fmt::format("CPUs={}", sockets * size)};
    const auto& shape = shapes.at(static_cast<std::size_t>(draw(7) / 2));
    const bool is_typed = draw(2) == 0;
    const int slip = draw(24);
    const int promised = (lines * each_has) + (slip == 0 ? 1 : 0) - (slip == 1 && lines > 1 ? 1 : 0);
    slurm_conf += fmt::format("NodeName=n{} Port={} {} Gres=gpu:{}{}\n", number, 17000 + number, shape,
                              is_typed ? "a100:" : "", promised);
    const bool has_cores = draw(8) != 0;
    for (int line = 0; line < lines; ++line) {
      const int first = slip == 2 ? 0 : line * each_has;
      const auto cores = has_cores ? " Cores=" + random_cores(sockets, size) : "";
      gres_conf += fmt::format("NodeName=n{} Name=gpu{} File=/dev/nvidia[{}-{}]{}{}\n", number,
                               is_typed ? (slip == 3 ? " Type=v100" : " Type=a100") : "", first,
                               first + each_has - 1, slip == 4 ? " Count=2" : "", cores);
    }
  }

  std::string random_containerd_file(int version, const Words& imports) {
    const std::string plugin = version == 1 ? "plugins.cri" : R"(plugins."io.containerd.grpc.v1.cri")";
    auto text = version == 1 || draw(4) == 0 ? "" : fmt::format("version = {}\n", version);
    text += fmt::format("imports = {}\n", json(imports).dump());
    if (draw(4) == 0) text += fmt::format("[{}]\nsandbox_image = 'pause'\n", plugin);
    const Words names{"runc", "nvidia", "gpu"};
    if (draw(2) == 0)
      text += fmt::format("[{}.containerd]\ndefault_runtime_name = '{}'\n", plugin,
                          names.at(static_cast<std::size_t>(draw(3))));
    for (const auto& name : names) {
      if (draw(2) == 0) continue;
      text +=
          fmt::format("[{}.containerd.runtimes.{}]\nruntime_type = 'io.containerd.runc.v2'\n", plugin, name);
      if (draw(4) != 0)
        text += fmt::format("[{}.containerd.runtimes.{}.options]\nBinaryName = '/bin/{}'\n", plugin, name,
                            draw(2) == 0 ? "crun" : "nvidia-container-runtime");
    }
    return text;
  }

  /// "NAME BINARY", as `containerd config dump` gives them.
  std::string dumped_runtime(const std::string& config) {
    const auto dump = execute({variable("GPUVET_ASK_ORACLES").value(), "--config", config, "config", "dump"});
    if (dump.status != 0) return "refused";
    const auto value_at = [&](std::size_t at) { return split(dump.out.substr(at, 200), '"').at(1); };
    const auto name = value_at(dump.out.find("default_runtime_name"));
    if (!contains(dump.out, ".runtimes." + name + "]")) return "undefined";
    const auto options = dump.out.find(".runtimes." + name + ".options]");
    const auto binary = dump.out.find("BinaryName", options);
    return trim(name + " " + (binary < dump.out.find('[', options) ? value_at(binary) : ""));
  }

 private:
  std::mt19937 random_{2411};  // NOLINT(bugprone-random-generator-seed)
};

TEST_F(Oracles, SlurmDrainsTheNodesThatTheAuditSaysItWill) {
  std::string slurm_conf = "GresTypes=gpu\n";
  std::string gres_conf;
  for (int number = 1; number <= 200; ++number) add_random_node(number, slurm_conf, gres_conf);
  write("root/etc/slurm/slurm.conf", slurm_conf);
  const auto configs = fs::path{write("root/etc/slurm/gres.conf", gres_conf)}.parent_path();
  const auto states = answers("slurm-24.11.5.txt", slurm_conf + gres_conf, [&] {
    environment = current_environment();
    return execute({source_folder / "scripts/ask-slurm", configs}).out;
  });
  ASSERT_EQ(states.size(), 200);

  std::map<std::string, Words> predicted;
  const auto report = json::parse(
      execute({program, "audit", "--root", folder() / "root", "--slurm-version", "24.11.5", "--json"}).out);
  for (const auto& found : report.at("findings")) {
    if (found.at("severity") == "error")
      predicted[found.at("subject").at("node")].push_back(found.at("code"));
  }
  std::size_t idle = 0;
  for (const auto& answer : states) {
    const auto words = split(answer, ' ');
    const auto& codes = predicted[words.at(0)];
    idle += words.at(1) == "idle" ? 1U : 0U;
    EXPECT_EQ(codes.empty(), words.at(1) == "idle") << answer << '\n' << testing::PrintToString(codes);
    EXPECT_TRUE(!contains(answer, "socket boundaries") || has(codes, "scheduler.gres-socket-mismatch"))
        << answer;
  }
  EXPECT_THAT(idle, testing::AllOf(testing::Gt(50), testing::Lt(150)));
}

TEST_F(Oracles, ContainerdMergesImportsAsTheAuditDoes) {
  Words configs;
  std::string questions;
  for (int number = 0; number < 200; ++number) {
    const int version = draw(5) == 0 ? 1 : 2;
    const auto add = [&](const std::string& name, const Words& imports) {
      auto text = random_containerd_file(version, imports);
      questions += text;
      if (const auto here = text.find("HERE"); here != std::string::npos)
        text.replace(here, 4, folder() / fmt::format("case{}", number));
      return write(fmt::format("case{}/{}", number, name), text);
    };
    const std::vector<Words> choices{{"conf.d/*.toml"},
                                     {"HERE/conf.d/*.toml"},
                                     {"conf.d/b.toml", "conf.d/a.toml"},
                                     {"extra.toml", "HERE/conf.d/*"}};
    configs.push_back(add("config.toml", choices.at(static_cast<std::size_t>(draw(4)))));
    add("conf.d/a.toml", draw(3) == 0 ? Words{"../extra.toml"} : Words{});
    add("conf.d/b.toml", draw(5) == 0 ? Words{"../config.toml"} : Words{});
    add("extra.toml", {});
  }
  const auto dumps = answers("containerd-1.6.20.txt", questions, [&] {
    return fmt::format(
        "{}\n",
        fmt::join(mapped(configs, [&](const std::string& config) { return dumped_runtime(config); }), "\n"));
  });
  ASSERT_EQ(dumps.size(), configs.size());
  for (std::size_t index = 0; index < configs.size(); ++index) {
    const auto runtime = containerd_runtime(configs[index], {}, {1, 6, 20});
    EXPECT_EQ(runtime.defect.empty() ? trim(runtime.name + " " + runtime.binary) : "undefined", dumps[index])
        << "case " << index;
  }
  EXPECT_GT(std::set(dumps.begin(), dumps.end()).size(), 8);
}

}  // namespace
}  // namespace gpuvet::test
