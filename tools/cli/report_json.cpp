// The only file that includes nlohmann-json, which is slow to compile.
// These names are a public contract, listed in docs/cli.md: add fields, but never rename one or change its meaning.
#include <iostream>
#include <nlohmann/json.hpp>

#include "report.hpp"

namespace cli {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json limit_of(std::size_t bytes) { return bytes == mf::unlimited ? Json() : Json(bytes); }

double rate_of(std::size_t bytes, double seconds) { return static_cast<double>(bytes) / seconds; }

Json json_of(const mf::DeviceInfo& device) {
  return {{"name", device.name},
          {"backend", to_string(device.backend)},
          {"kind", to_string(device.kind)},
          {"model", device.model},
          {"driver", device.driver},
          {"simulated", is_simulated(device)},
          {"memory_bytes", device.memory_bytes},
          {"max_buffer_bytes", device.max_buffer_bytes},
          {"alignment", device.alignment},
          {"numa_node", device.numa_node < 0 ? Json() : Json(device.numa_node)},
          {"offers_shared", device.offers_shared},
          {"direct_access", device.direct_access},
          {"import_support", name_of(device.import_support)},
          {"import_alignment", device.import_alignment},
          {"import_size_multiple", device.import_size_multiple},
          {"max_import_bytes", limit_of(device.max_import_bytes)}};
}

Json json_of(const mf::Limits& limits) {
  return {{"device_bytes", limit_of(limits.device_bytes)},
          {"pinned_bytes", limit_of(limits.pinned_bytes)},
          {"staging_bytes", limit_of(limits.staging_bytes)},
          {"cached_bytes", limit_of(limits.cached_bytes)}};
}

Json json_of(const ListedDevice& device) {
  Json json = json_of(device.info);
  json["limits"] = device.limits ? json_of(*device.limits) : Json();
  json["error"] = or_null(device.error);
  return json;
}

Json json_of(const ListedBackend& listed) {
  return {
      {"name", to_string(listed.backend)}, {"available", !listed.why_absent}, {"reason", or_null(listed.why_absent)}};
}

Json json_of(const sampling::Summary& time, std::size_t bytes) {
  return {{"median_seconds", time.median},
          {"lower_quartile_seconds", time.lower_quartile},
          {"upper_quartile_seconds", time.upper_quartile},
          {"spread", time.spread()},
          {"samples", time.samples},
          {"bytes_per_second", rate_of(bytes, time.median)}};
}

Json json_of(const Row& row) {
  return {{"work", name_of(row.work)},
          {"direction", name_of(row.direction)},
          {"bytes", row.bytes},
          {"route", to_string(row.route)},
          {"baseline_method", row.baseline},
          {"memferry", row.times ? json_of(row.times->memferry, row.bytes) : Json()},
          {"baseline", row.times ? json_of(row.times->baseline, row.bytes) : Json()},
          {"ratio", row.times ? Json(row.times->ratio()) : Json()}};
}

Json json_of(const HostMemoryRow& row) {
  return {{"bytes", row.bytes},
          {"route", to_string(row.route)},
          {"extra_bytes", row.extra_bytes},
          {"staging_bytes", row.staging_bytes}};
}

Json json_of(const Omission& omission) {
  return {{"work", name_of(omission.work)}, {"bytes", omission.bytes}, {"reason", omission.reason}};
}

Json json_of(const CaseResult& one) {
  return {{"name", one.name},
          {"outcome", name_of(one.outcome)},
          {"detail", one.outcome == Outcome::passed ? Json() : Json(one.detail)}};
}

Json json_of(const mf::Entry& entry) {
  return {{"name", entry.name},
          {"dtype", to_string(entry.dtype)},
          {"shape", entry.shape},
          {"bytes", entry.size_bytes},
          {"stored_type", entry.stored_type.empty() ? Json() : Json(entry.stored_type)},
          {"logical_shape", entry.logical_shape}};
}

/// An array is only summed up, as a vocabulary would drown the rest.
Json metadata_of(const Contents& contents) {
  Json::object_t all;
  all.reserve(contents.values.size());
  for (const auto& [key, value] : contents.values) {
    const std::string& text = contents.metadata.at(key);
    const bool is_number = value.kind() == mf::MetadataValue::Kind::number && Json::accept(text);
    all.emplace_back(key, is_number ? Json::parse(text) : Json(text));
  }
  return all;
}

template <class T>
Json list_of(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(json_of(item));
  return list;
}

void print(const char* command, const Json& fields) {
  Json document{{"version", mf::version()}, {"command", command}};
  document.update(fields);
  // A file's name, or a driver's, need not be UTF-8. As ASCII, no tensor's name can steer a terminal.
  std::cout << document.dump(2, ' ', true, Json::error_handler_t::replace) << '\n';
}

}  // namespace

void print_json(const InfoResult& result) {
  print("info", {{"default_device", or_null(result.default_device)},
                 {"devices", list_of(result.devices)},
                 {"backends", list_of(result.backends)}});
}

void print_json(const Contents& contents) {
  print("list", {{"file", or_null(contents.file)},
                 {"format", to_string(contents.format)},
                 {"bytes", contents.bytes},
                 {"shards", or_null(contents.shards)},
                 {"metadata", metadata_of(contents)},
                 {"tensors", list_of(contents.tensors)}});
}

void print_json(const LoadResult& result) {
  const bool has_rate = result.seconds && result.bytes > 0;
  const bool verified = result.verification != Verification::none;
  const char* const method = result.verification == Verification::bytes ? "bytes" : "checksums";
  print("load", {{"device", result.device.name},
                 {"device_info", json_of(result.device)},
                 {"file", or_null(result.file)},
                 {"format", to_string(result.format)},
                 {"bytes", result.bytes},
                 {"buffers", or_null(result.buffers)},
                 {"shards", or_null(result.shards)},
                 {"route", to_string(result.route)},
                 {"reason", result.reason},
                 {"seconds", or_null(result.seconds)},
                 {"bytes_per_second", has_rate ? Json(rate_of(result.bytes, *result.seconds)) : Json()},
                 {"verified", verified},
                 {"verified_by", verified ? Json(method) : Json()},
                 {"metadata", metadata_of(result)},
                 {"tensors", list_of(result.tensors)}});
}

void print_json(const BenchResult& result) {
  print("bench", {{"device", result.device.name},
                  {"device_info", json_of(result.device)},
                  {"rows", list_of(result.rows)},
                  {"host_memory", list_of(result.host_memory)},
                  {"skipped", list_of(result.skipped)}});
}

void print_json(const TuneResult& result) {
  Json settings = Json::array();
  for (const auto& [name, value, evidence] : result.settings) {
    settings.push_back({{"name", name}, {"value", value}, {"evidence", evidence}});
  }
  print("bench", {{"device", result.device.name}, {"device_info", json_of(result.device)}, {"settings", settings}});
}

void print_json(const CheckResult& result) {
  print("check", {{"device", result.device.name},
                  {"device_info", json_of(result.device)},
                  {"seed", result.seed},
                  {"cases", list_of(result.cases)},
                  {"passed", result.count(Outcome::passed)},
                  {"failed", result.count(Outcome::failed)},
                  {"skipped", result.count(Outcome::skipped)}});
}

}  // namespace cli
