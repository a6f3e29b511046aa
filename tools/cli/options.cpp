// The only file that includes CLI11, which is slow to compile.
#include "options.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <memferry/error.hpp>
#include <memferry/tensor_file.hpp>

namespace cli {
namespace {

// Numbers are taken as text, because CLI11 2.1 reads "010" as octal and lets "-1" wrap around.
std::size_t number_in(const char* option, const std::string& typed, std::size_t least, std::size_t most) {
  const std::optional<std::size_t> number = parse_count(typed);
  if (number && *number >= least && *number <= most) return *number;
  throw CLI::ValidationError(
      option, "'" + typed + "' is not a whole number from " + std::to_string(least) + " to " + std::to_string(most));
}

std::vector<std::size_t> sizes_in(const std::vector<std::string>& typed) {
  std::vector<std::size_t> sizes;
  for (const std::string& one : typed) {
    const std::size_t size = parse_size(one).value_or(0);
    if (size == 0) throw CLI::ValidationError("--sizes", "'" + one + "' is not a size like 8, 4KiB or 512MiB");
    sizes.push_back(size);
  }
  if (sizes.empty()) throw CLI::ValidationError("--sizes", "no size is given");
  std::sort(sizes.begin(), sizes.end());
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  return sizes;
}

std::string work_names() {
  std::string names;
  for (const Work work : all_works) names.append(names.empty() ? "" : ", ").append(name_of(work));
  return names;
}

std::vector<Work> works_in(const std::vector<std::string>& typed) {
  std::vector<Work> works;
  for (const std::string& one : typed) {
    const auto* const found =
        std::find_if(all_works.begin(), all_works.end(), [&](Work w) { return name_of(w) == one; });
    if (found == all_works.end()) throw CLI::ValidationError("--only", "'" + one + "' is not one of " + work_names());
    works.push_back(*found);
  }
  return works;
}

void add_device(CLI::App& command, std::string& device) {
  command
      .add_option("-d,--device", device,
                  "host, sim, opencl, hip, cuda:1 and so on; by default MEMFERRY_DEVICE or the best")
      ->type_name("NAME");
}

void add_variant(CLI::App& command, std::string& variant) {
  command.add_option("--variant", variant, "Which of a folder's models, such as fp16")->type_name("NAME");
}

void describe_list(CLI::App& command, ListOptions& options) {
  command.add_option("PATH", options.path, "A file of tensors, or a model's folder or index")->required();
  add_variant(command, options.variant);
}

void describe_load(CLI::App& command, LoadOptions& options) {
  const auto set_file = [&](const std::string& file) { options.file = file; };
  command.add_option_function<std::string>(
      "FILE", set_file, "A file, a model's folder or index, or - for standard input; by default a sample");
  add_device(command, options.device);
  add_variant(command, options.variant);
  command.add_flag("--verify", options.verify, "Read the bytes back and compare them");
  CLI::Option* const list = command.add_flag("--list", options.list, "Show each tensor, and the metadata");
  command.add_flag("--raw", options.raw, "Take the bytes as they are, whatever their format")->excludes(list);
  command.add_flag("--direct-io", options.direct_io, "Bypass the page cache, where the file system allows it");
}

void describe_bench(CLI::App& command, BenchOptions& options, bool& no_cold) {
  using List = std::vector<std::string>;
  const auto set_sizes = [&](const List& typed) { options.sizes = sizes_in(typed); };
  const auto set_works = [&](const List& typed) { options.works = works_in(typed); };
  const auto set_samples = [&](const std::string& typed) { options.samples = number_in("--samples", typed, 1, 1000); };
  add_device(command, options.device);
  command.add_option_function<List>("--sizes", set_sizes, "Such as 4KiB,16MiB; by default ten from 8 B to 512 MiB")
      ->delimiter(',')
      ->type_name("LIST");
  CLI::Option* const only = command.add_option_function<List>("--only", set_works, "Some of: " + work_names());
  only->delimiter(',')->type_name("LIST");
  command.add_option_function<std::string>("--samples", set_samples, "For each side of a row; by default 9")
      ->type_name("N");
  command.add_flag("--no-cold", no_cold, "Leave out fresh_cold, which idles for half of the run");
  const auto set_plot = [&](const std::string& file) { options.plot = file; };
  CLI::Option* const plot = command.add_option_function<std::string>("--plot", set_plot, "Draw rate against size");
  plot->type_name("FILE.svg");
  command.add_flag("--tune", options.tune, "Measure this device's thresholds instead, and print them as settings")
      ->excludes(plot, only);
}

void describe_check(CLI::App& command, CheckOptions& options) {
  const auto set_seed = [&](const std::string& typed) {
    options.seed = static_cast<std::uint32_t>(number_in("--seed", typed, 0, UINT32_MAX));
  };
  add_device(command, options.device);
  command.add_option_function<std::string>("--seed", set_seed, "Repeat the data of an earlier run")->type_name("N");
}

}  // namespace

std::variant<Request, ExitStatus> parse_arguments(int count, const char* const* arguments) {
  Request request;
  ListOptions list;
  LoadOptions load;
  BenchOptions bench;
  CheckOptions check;
  bool no_cold = false;

  CLI::App app("Moves data between host memory and accelerators by the fastest safe route.", "memferry");
  app.set_version_flag("--version", "memferry " + std::string(memferry::version()));
  app.require_subcommand(0, 1);
  app.failure_message([](const CLI::App*, const CLI::Error& error) {
    return "memferry: " + memferry::escape(error.what()) + "\nRun with --help for the usage.\n";
  });
  const auto add_command = [&](const char* name, const char* summary, const auto& options) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, summary);
    command.add_flag("--json", request.json, "Print the result as JSON");
    command.callback([&request, &options] { request.command = options; });
    return command;
  };
  const InfoOptions info;
  add_command("info", "List the devices and their limits, and say why a back end is absent", info);
  describe_list(add_command("list", "Show a model's tensors and metadata, from its headers alone", list), list);
  describe_load(add_command("load", "Put a file's tensors or bytes on a device; print the route and the rate", load),
                load);
  describe_bench(add_command("bench", "Time memferry beside the plain driver calls", bench), bench, no_cold);
  describe_check(add_command("check", "Test a device and its driver", check), check);

  try {
    app.parse(count, arguments);
    // Not left to CLI11, which would say the same of a misspelt command instead of naming it.
    if (app.get_subcommands().empty()) throw CLI::ValidationError("name a command: info, list, load, bench or check");
    if (auto* const chosen = std::get_if<BenchOptions>(&request.command)) {
      if (no_cold) std::erase(chosen->works, Work::fresh_cold);
      if (chosen->works.empty()) throw CLI::ValidationError("--only", "nothing is left to measure");
      if (chosen->plot && std::ranges::count(chosen->works, Work::pageable) == 0) {
        throw CLI::ValidationError("--plot", "it draws the pageable rows, which --only leaves out");
      }
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitStatus::success : ExitStatus::wrong_usage;
  }
  return request;
}

}  // namespace cli
