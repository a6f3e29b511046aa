// The memferry command: runs what was asked for, prints the result, and turns failures into the exit status.
#include <iostream>

#include "report.hpp"

namespace cli {
namespace {

/// Each command throws if it fails, after printing what result it has.
struct Runner {
  bool json;

  template <class Result>
  void print(const Result& result) const {
    json ? print_json(result) : print_text(result);
  }

  void operator()(const InfoOptions&) const {
    const InfoResult result = gather_info();
    print(result);
    if (result.error) throw std::runtime_error(*result.error);
  }
  void operator()(const ListOptions& options) const { print(list(options)); }
  void operator()(const LoadOptions& options) const { print(load(options)); }
  void operator()(const BenchOptions& options) const { options.tune ? print(tune(options)) : print(bench(options)); }
  void operator()(const CheckOptions& options) const {
    const CheckResult result = check(options, [this](const CheckResult& so_far) {
      if (!json) print_step(so_far);
    });
    print(result);
    if (const std::size_t failed = result.count(Outcome::failed); failed > 0) {
      throw std::runtime_error(std::to_string(failed) + " of " + std::to_string(result.cases.size()) +
                               " cases failed on " + result.device.name);
    }
  }
};

ExitStatus run(int count, const char* const* arguments) {
  const std::variant<Request, ExitStatus> parsed = parse_arguments(count, arguments);
  const Request* const request = std::get_if<Request>(&parsed);
  if (request) std::visit(Runner{request->json}, request->command);
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
  return request ? ExitStatus::success : std::get<ExitStatus>(parsed);
}

}  // namespace
}  // namespace cli

int main(int count, char** arguments) {
  try {
    return static_cast<int>(cli::run(count, arguments));
  } catch (const std::bad_alloc&) {
    std::cerr << "memferry: the host is out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "memferry: " << error.what() << '\n';
  }
  return static_cast<int>(cli::ExitStatus::failure);
}
