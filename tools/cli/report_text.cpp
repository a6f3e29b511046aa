#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>

#include "report.hpp"

namespace cli {
namespace {

constexpr const char* not_timed = "not reported: the device is simulated, so its speed means nothing";

void print_field(std::string_view label, const std::string& value, std::string_view indent = "") {
  std::cout << indent << std::left << std::setw(10) << label << value << '\n';
}

void print_device(const mf::DeviceInfo& device) {
  print_field("device", device.name + ", " + device.model);
  print_field("driver", device.driver);
}

using Cells = std::vector<std::string>;

/// `sides` has an 'l' or an 'r' for each column, or a '-' for one that is not padded.
void print_table(const std::vector<Cells>& rows, std::string_view sides) {
  std::vector<std::size_t> widths(sides.size());
  for (const Cells& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const Cells& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      line.append(2, ' ').append(sides[i] == 'r' ? widths[i] - row[i].size() : 0, ' ').append(row[i]);
      line.append(sides[i] == 'l' ? widths[i] - row[i].size() : 0, ' ');
    }
    std::cout << line.erase(line.find_last_not_of(' ') + 1) << '\n';
  }
}

std::string limit_text(std::size_t bytes) { return bytes == mf::unlimited ? "unlimited" : size_text(bytes); }

std::string import_text(const mf::DeviceInfo& device) {
  if (device.import_support == mf::ImportSupport::none) return "copied to a twin";
  std::string text = device.import_support == mf::ImportSupport::fast ? "shared" : "shared across a bus";
  if (device.import_alignment > 1) text += ", if aligned to " + size_text(device.import_alignment);
  if (device.import_size_multiple > 1) text += ", in multiples of " + size_text(device.import_size_multiple);
  return text;
}

void print_listed(const ListedDevice& listed, bool is_default) {
  const mf::DeviceInfo& device = listed.info;
  const auto field = [](std::string_view label, const std::string& value) { print_field(label, value, "  "); };
  std::cout << '\n' << device.name << (is_default ? " (default)" : "") << '\n';
  field("model", device.model + " (" + std::string(to_string(device.kind)) + ")");
  field("driver", device.driver);
  field("memory", size_text(device.memory_bytes) + ", largest buffer " + size_text(device.max_buffer_bytes) +
                      ", aligned to " + size_text(device.alignment) +
                      (device.numa_node < 0 ? "" : ", NUMA node " + std::to_string(device.numa_node)));
  field("access", device.direct_access   ? "the CPU reaches device memory and shared memory"
                  : device.offers_shared ? "the CPU reaches shared memory"
                                         : "no shared memory");
  field("imports", import_text(device));
  if (const auto& limits = listed.limits) {
    field("limits", "device " + limit_text(limits->device_bytes) + ", pinned " + limit_text(limits->pinned_bytes) +
                        ", staging " + limit_text(limits->staging_bytes) + ", cached " +
                        limit_text(limits->cached_bytes));
  }
  if (listed.error) field("error", *listed.error);
}

std::string count_text(std::size_t count, const char* thing) {
  return std::to_string(count) + " " + thing + (count == 1 ? "" : "s");
}

std::string shape_text(const mf::Shape& shape) {
  std::string text = "[";
  for (const std::size_t count : shape) text.append(text.size() > 1 ? ", " : "").append(std::to_string(count));
  return text + "]";
}

std::string type_text(const mf::Entry& entry) {
  return entry.stored_type.empty() ? to_string(entry.dtype) : mf::escape(entry.stored_type);
}

std::string size_in_full(std::size_t bytes) { return size_text(bytes) + " (" + std::to_string(bytes) + " bytes)"; }

void print_contents(const Contents& result) {
  if (result.format == mf::Format::raw) return print_field("format", "raw bytes");
  const std::size_t shards = result.shards.value_or(1);
  print_field("format", std::string(to_string(result.format)) + (shards > 1 ? ", " + count_text(shards, "shard") : ""));
  std::map<std::string, std::size_t> types;
  for (const mf::Entry& entry : result.tensors) ++types[type_text(entry)];
  std::string summary;
  for (const auto& [type, count] : types)
    summary += (summary.empty() ? ": " : ", ") + std::to_string(count) + " " + type;
  if (result.tensors.size() == 1)
    summary = ": " + types.begin()->first + " " + shape_text(result.tensors[0].logical_shape);
  print_field("tensors", count_text(result.tensors.size(), "tensor") + summary);
}

/// The names come last, as one of them may be very long.
void print_list(const Contents& result) {
  for (const auto& [key, value] : result.metadata) print_field("metadata", mf::escape(key) + ": " + mf::escape(value));
  std::cout << '\n';
  std::vector<Cells> table{{"dtype", "shape", "size", "name"}};
  for (const mf::Entry& entry : result.tensors) {
    table.push_back(
        {type_text(entry), shape_text(entry.logical_shape), size_text(entry.size_bytes), mf::escape(entry.name)});
  }
  print_table(table, "llr-");
}

const char* meaning_of(Work work) {
  switch (work) {
    case Work::pageable: return "ordinary host memory and a used buffer, against the plain calls";
    case Work::pinned: return "pinned host memory and a used buffer, against the plain calls";
    case Work::link: return "as pageable, against the plain calls on pinned memory, which run at the link's rate";
    case Work::staged: return "the staged route forced, against the plain calls";
    case Work::bare: return "as pageable, against the best bare threaded copy";
    case Work::ring: return "filling the staging ring of the host device, against the best bare threaded copy";
    case Work::fresh_warm: return "allocating and uploading with nothing cached, just after the same";
    case Work::fresh_cold: return "allocating and uploading with nothing cached, after idling";
    case Work::host_memory: break;
  }
  return "what an upload and a download need beyond source and destination";
}

Cells cells_of(const Row& row) {
  Cells cells{std::string(name_of(row.direction)), size_text(row.bytes), std::string(to_string(row.route))};
  if (!row.times) {
    cells.emplace_back("verified");
    return cells;
  }
  for (const sampling::Summary& time : {row.times->memferry, row.times->baseline}) {
    cells.insert(cells.end(), {time_text(time.median), "+-" + std::to_string(std::lround(100 * time.spread())) + "%",
                               rate_text(row.bytes, time.median)});
  }
  cells.insert(cells.end(), {number_text(row.times->ratio()) + "x", row.baseline});
  return cells;
}

void print_rows(const BenchResult& result, Work work) {
  const bool timed = !is_simulated(result.device);
  std::vector<Cells> table{timed ? Cells{"", "size", "route", "memferry", "", "", "baseline", "", "", "ratio"}
                                 : Cells{"", "size", "route"}};
  for (const Row& row : result.rows) {
    if (row.work == work) table.push_back(cells_of(row));
  }
  if (table.size() > 1) print_table(table, "lrlrrrrrrrl");
}

void print_host_memory(const std::vector<HostMemoryRow>& rows) {
  std::vector<Cells> table{{"size", "route", "extra resident", "staging"}};
  for (const HostMemoryRow& row : rows) {
    table.push_back({size_text(row.bytes), std::string(to_string(row.route)), size_text(row.extra_bytes),
                     size_text(row.staging_bytes)});
  }
  if (!rows.empty()) print_table(table, "rlrr");
}

}  // namespace

void print_text(const InfoResult& result) {
  std::cout << "memferry " << mf::version() << '\n';
  for (const ListedDevice& device : result.devices) print_listed(device, device.info.name == result.default_device);
  for (const ListedBackend& listed : result.backends) {
    if (listed.why_absent) std::cout << '\n' << listed.backend << " is absent: " << *listed.why_absent << '\n';
  }
}

void print_text(const Contents& contents) {
  print_field("input", mf::escape(contents.file.value_or("")));
  print_contents(contents);
  print_field("size", size_in_full(contents.bytes));
  print_list(contents);
}

void print_text(const LoadResult& result) {
  print_field("input", mf::escape(result.file.value_or("a generated sample")));
  print_device(result.device);
  print_contents(result);
  print_field("size",
              size_in_full(result.bytes) + (result.buffers ? " in " + count_text(*result.buffers, "buffer") : ""));
  print_field("route", std::string(to_string(result.route)) + ": " + result.reason);
  if (result.bytes > 0) {
    print_field("rate", !result.seconds ? not_timed
                                        : rate_text(result.bytes, *result.seconds) + ", " + time_text(*result.seconds) +
                                              (result.file ? " to allocate, read and copy" : " to allocate and copy"));
  }
  if (result.verification == Verification::bytes) print_field("verified", "every byte came back the same");
  if (result.verification == Verification::checksums) print_field("verified", "what came back has the same checksums");
  if (result.lists && result.format != mf::Format::raw) print_list(result);
}

void print_text(const BenchResult& result) {
  print_device(result.device);
  print_field("times", is_simulated(result.device)
                           ? not_timed
                           : "medians, with half the distance between the quartiles; above 1x memferry is faster");
  for (const Work work : all_works) {
    const bool has_rows =
        work == Work::host_memory ? !result.host_memory.empty() : std::ranges::count(result.rows, work, &Row::work) > 0;
    if (!has_rows && std::ranges::count(result.skipped, work, &Omission::work) == 0) continue;
    std::cout << '\n' << name_of(work) << ": " << meaning_of(work) << '\n';
    print_rows(result, work);
    if (work == Work::host_memory) print_host_memory(result.host_memory);
    for (const Omission& omission : result.skipped) {
      if (omission.work == work)
        std::cout << "  skipped " << size_text(omission.bytes) << ": " << omission.reason << '\n';
    }
  }
}

void print_text(const TuneResult& result) {
  std::cout << "# For " << result.device.name << ", " << result.device.model << ". A shell can read this.\n";
  for (const auto& [name, value, evidence] : result.settings) {
    std::cout << "\n# " << evidence << "\nexport " << name << '=' << value << '\n';
  }
}

void print_step(const CheckResult& so_far) {
  if (so_far.cases.empty()) {
    print_device(so_far.device);
    print_field("seed", std::to_string(so_far.seed) + "\n");
  } else {
    const CaseResult& last = so_far.cases.back();
    print_field(last.outcome == Outcome::failed ? "FAILED" : name_of(last.outcome),
                last.name + (last.detail.empty() ? "" : ": " + last.detail));
  }
  std::cout.flush();
}

void print_text(const CheckResult& result) {
  std::cout << '\n'
            << result.count(Outcome::passed) << " passed, " << result.count(Outcome::failed) << " failed, "
            << result.count(Outcome::skipped) << " skipped\n";
}

}  // namespace cli
