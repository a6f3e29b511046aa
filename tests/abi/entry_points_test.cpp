// Calls every C function with valid arguments, then with each argument wrong in turn. The functions are listed from the
// headers, and the arguments are made from their types.
#include <entry_points.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "support/fixtures.hpp"

namespace {

/// One argument. It is passed by copying as many bytes as the parameter has.
struct Value {
  std::array<std::byte, 32> bytes{};

  template <class T>
  static Value of(const T& given) {
    Value value;
    static_assert(sizeof(T) <= sizeof bytes);            // NOLINT(bugprone-sizeof-expression): handles are pointers
    std::memcpy(value.bytes.data(), &given, sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    return value;
  }
  template <class T>
  T as() const {
    T given;
    std::memcpy(&given, bytes.data(), sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    return given;
  }
};

/// Zeroed bytes that end where a page begins that may not be touched. Like all else here, they are never freed.
std::byte* guarded(std::size_t size) {
  auto* const pages = reinterpret_cast<std::byte*>((new MappedPages(2 * page))->data());
  mprotect(pages + page, page, PROT_NONE);
  return pages + page - size;
}

/// What is tried for the parameters whose type does not say what is valid, until a call succeeds.
struct Guess {
  std::int32_t enumerator;
  std::uint64_t number;
  const char* text;
};

/// Objects that fit each other: everything has one byte.
struct World {
  explicit World(Guess tried) : guess(tried) {
    device.set_limits({.device_bytes = 4 * mib, .pinned_bytes = 4 * mib, .staging_bytes = 64 * kib});
  }

  mf::Buffer<Byte> buffer() const {
    return device.import_host(std::span(new Byte[1]{}, 1), {.sharing = mf::Sharing::never});
  }

  template <class T>
  T valid() const {
    using Target = std::remove_const_t<std::remove_pointer_t<T>>;
    if constexpr (std::is_same_v<T, mfy_device*>)
      return device.c_handle();
    else if constexpr (std::is_same_v<T, mfy_stream*>)
      return stream.c_handle();
    else if constexpr (std::is_same_v<T, mfy_event*>)
      return (new mf::Event(stream.record({.timed = true})))->c_handle();
    else if constexpr (std::is_same_v<T, mfy_kernel*>)
      return (new mf::Kernel({.host = [](const mf::Grid&) {}}))->c_handle();
    else if constexpr (std::is_same_v<T, mfy_tensor*>)
      return (new mf::Tensor(buffer(), layout))->c_handle();
    else if constexpr (std::is_same_v<T, mfy_tensor_file*>)
      return (new mf::TensorFile("valid"))->c_handle();
    else if constexpr (std::is_same_v<T, mfy_team*>)
      return team.c_handle();
    else if constexpr (std::is_same_v<T, mfy_request*>)
      return (new mf::Request(team.start_all_reduce(stream, buffer())))->c_handle();
    else if constexpr (std::is_same_v<T, mfy_buffer>)
      return buffer().release_c();
    else if constexpr (std::is_same_v<T, mfy_allocation*>)
      return buffer().release_c().allocation;
    else if constexpr (std::is_same_v<T, const mfy_layout*>)
      return layout.c_handle();
    else if constexpr (std::is_same_v<T, const mfy_array*>)
      return new mfy_array{nullptr, valid<mfy_buffer>(), nullptr, valid<mfy_dtype>(), 0, nullptr, nullptr};
    else if constexpr (std::is_same_v<T, mfy_dtype>)
      return layout.dtype().c_handle();
    else if constexpr (std::is_same_v<T, mfy_pieces>)
      return {new mfy_piece{0, 0, 1}, 1, 1};
    else if constexpr (std::is_same_v<T, mfy_text>)
      return {"t", 1};
    else if constexpr (std::is_same_v<T, mfy_host_function>)
      return [](void*) { return mfy_status{MFY_OK}; };
    else if constexpr (std::is_same_v<T, const char*>)
      return guess.text;
    else if constexpr (std::is_same_v<T, std::int32_t>)
      return guess.enumerator;
    else if constexpr (std::is_integral_v<T>)
      return static_cast<T>(guess.number);
    else if constexpr (std::is_same_v<Target, mfy_scratch>)
      return new mfy_scratch MFY_SCRATCH_PAIRED_INIT;
    else if constexpr (std::is_same_v<Target, mfy_grid>)
      return new mfy_grid{1, {1}, {}};
    else if constexpr (std::is_same_v<Target, mfy_layout>)
      return new mfy_layout(*layout.c_handle());
    else if constexpr (std::is_same_v<Target, mfy_kernel_source>) {
      return new mfy_kernel_source{sizeof(Target), "k", "source", nullptr, nullptr, 0,      nullptr,
                                   nullptr,        0,   {},       nullptr, 0,       nullptr};
    } else if constexpr (requires(Target sized) { sized.struct_size; }) {
      auto* const made = reinterpret_cast<Target*>(guarded(sizeof(Target)));
      made->struct_size = sizeof(Target);
      return made;
    } else if constexpr (std::is_pointer_v<T> && (std::is_void_v<Target> || requires { sizeof(Target); })) {
      return reinterpret_cast<T>(guarded(page));
    } else {
      return T{};
    }
  }

  Guess guess;
  mf::Device device = mf::Device::open("sim");
  mf::Stream stream = device.stream();
  mf::Team team = mf::Team::alone(device);
  mf::Layout layout = mf::Layout::dense(mf::dtype::uint8, {1});
};

struct Parameter {
  Value (*valid)(const World&);
  bool is_pointer = false;
  bool is_handle = false;
  bool is_buffer = false;
  bool is_enum = false;
  bool is_input = false;
  std::size_t struct_size = 0;  // of one that states its size
  std::vector<std::size_t> enum_offsets{};
};

template <class T>
Parameter parameter() {
  using Target = std::remove_pointer_t<T>;
  Parameter made{[](const World& world) { return Value::of(world.valid<T>()); }, std::is_pointer_v<T>};
  made.is_handle = std::is_pointer_v<T> && std::is_class_v<Target> && !requires { sizeof(Target); };
  made.is_buffer = std::is_same_v<T, mfy_buffer>;
  made.is_enum = std::is_same_v<T, std::int32_t>;
  made.is_input = std::is_const_v<Target>;
  if constexpr (requires(Target sized) { sized.struct_size; }) {
    made.struct_size = sizeof(Target);
    if constexpr (requires { &Target::route; }) made.enum_offsets.push_back(offsetof(Target, route));
    if constexpr (requires { &Target::memory; }) made.enum_offsets.push_back(offsetof(Target, memory));
    if constexpr (requires { &Target::sharing; }) made.enum_offsets.push_back(offsetof(Target, sharing));
    if constexpr (requires { &Target::pin_home; }) made.enum_offsets.push_back(offsetof(Target, pin_home));
    if constexpr (requires { &Target::checks; }) made.enum_offsets.push_back(offsetof(Target, checks));
    if constexpr (requires { &Target::import_support; }) made.enum_offsets.push_back(offsetof(Target, import_support));
  }
  return made;
}

struct Function {
  std::string_view name;
  bool gives_status;
  std::vector<Parameter> parameters;
  mfy_status (*call)(void (*)(), const Value*);  // MFY_OK for a function that gives no status
  void (*address)();
};

template <class Result, class... Types, std::size_t... index>
mfy_status call_with(Result (*function)(Types...), [[maybe_unused]] const Value* values,
                     std::index_sequence<index...>) {
  if constexpr (std::is_same_v<Result, mfy_status>) {
    return function(values[index].template as<Types>()...);
  } else if constexpr (std::is_same_v<Result, const char*>) {
    if (!function(values[index].template as<Types>()...)) ADD_FAILURE() << "the name is null";
  } else {
    function(values[index].template as<Types>()...);
  }
  return MFY_OK;
}

template <class Result, class... Types>
Function describe(std::string_view name, Result (*function)(Types...)) {
  const auto call = [](void (*address)(), const Value* values) {
    return call_with(reinterpret_cast<Result (*)(Types...)>(address), values, std::index_sequence_for<Types...>());
  };
  return {name,
          std::is_same_v<Result, mfy_status> && name != "mfy_fail",
          {parameter<Types>()...},
          call,
          reinterpret_cast<void (*)()>(function)};
}

class Trial {
 public:
  explicit Trial(const Function& function) : function_(function) {
    for (const char* text : {"valid", "sim", "uint8"}) {
      for (const Guess guess : {Guess{2, 1, text}, Guess{1, 1, text}, Guess{1, 0, text}}) {
        if (!works_) guess_ = guess;
        works_ = works_ || status_with(0, [](Value&) {}) == MFY_OK;
      }
    }
  }

  /// Whether any valid call was found.
  bool works() const { return works_; }

  void spoil(std::size_t index) const {
    const Parameter& parameter = function_.parameters[index];
    SCOPED_TRACE(std::string(function_.name) + ", argument " + std::to_string(index));
    if (parameter.is_pointer) {
      const bool may_be_null = function_.name == "mfy_unmap" || function_.name == "mfy_device_release_scratch" ||
                               function_.name == "mfy_team_create";
      const mfy_status status = status_with(index, [](Value& value) { value = {}; });
      if (parameter.is_handle && !may_be_null) expect_refusal(status, MFY_ERROR_INVALID_ARGUMENT);
    }
    if (parameter.is_buffer) {
      status_with(index, [](Value& value) { value = {}; });
      expect_refusal(status_with(index, [](Value& value) { value = Value::of(mfy_buffer{nullptr, 0, 1}); }),
                     MFY_ERROR_OUT_OF_RANGE);
    }
    for (const std::int32_t bad : {-1, 1000, INT32_MIN + 1}) {
      // A rank has the type of an enum, and a node may have that many.
      const bool is_rank = bad == 1000 && function_.name == "mfy_device_open_for_rank";
      if (!parameter.is_enum || is_rank) continue;
      const mfy_status status = status_with(index, [=](Value& value) { value = Value::of(bad); });
      expect_refusal(status, status == MFY_ERROR_OUT_OF_RANGE ? status : MFY_ERROR_INVALID_ARGUMENT);
    }
    if (parameter.struct_size != 0) resize(index, parameter);
  }

 private:
  mfy_status status_with(std::size_t index, const std::function<void(Value&)>& change) const {
    const World& world = *new World(guess_);
    std::vector<Value> values;
    values.reserve(function_.parameters.size());
    for (const Parameter& parameter : function_.parameters) values.push_back(parameter.valid(world));
    if (index < values.size()) change(values[index]);
    mfy_fail(MFY_OK, "");
    mfy_status status = function_.call(function_.address, values.data());
    // Every rank must hear of a bad argument, so this one's request reports it.
    if (status == MFY_OK && function_.name.starts_with("mfy_start_all_reduce")) {
      status = mfy_request_wait(*values.back().as<mfy_request**>(), nullptr);
    }
    EXPECT_TRUE(status == MFY_OK || !function_.gives_status || *mfy_last_error() != '\0') << "it has no message";
    return status;
  }

  void expect_refusal(mfy_status status, mfy_status expected) const {
    if (!function_.gives_status) return;
    // If no valid call is known, another argument may be refused first.
    EXPECT_TRUE(works_ ? status == expected : status != MFY_OK) << mfy_status_name(status) << ": " << mfy_last_error();
  }

  void resize(std::size_t index, const Parameter& parameter) const {
    const std::size_t ours = parameter.struct_size;
    std::byte* given = nullptr;
    const auto status_for = [&](std::size_t size, std::uint64_t stated, std::size_t spoilt_at = 0) {
      return status_with(index, [&](Value& value) {
        given = guarded(size);
        std::memcpy(given, value.as<void*>(), std::min(size, ours));
        std::memcpy(given, &stated, sizeof stated);
        if (spoilt_at != 0) std::memset(given + spoilt_at, 0x55, 4);
        value = Value::of(given);
      });
    };
    const mfy_status usual = status_for(ours, ours);
    // Only a kernel's source has members that must be set.
    for (std::size_t size = 8; size < ours; size += size < 128 ? 8 : 128) {
      EXPECT_TRUE(status_for(size, size) == usual || function_.name == "mfy_kernel_create") << size << " bytes";
    }
    EXPECT_EQ(status_for(ours + 16, ours + 16), usual);
    // This one writes its struct only if it finds something.
    if (function_.name == "mfy_find_pinned") return;
    for (const std::uint64_t stated : {3UL, UINT64_MAX})
      expect_refusal(status_for(ours, stated), MFY_ERROR_INVALID_ARGUMENT);
    const mfy_status longer = status_for(ours + 16, ours + 16, ours + 8);
    if (!parameter.is_input) {
      EXPECT_EQ(longer, usual);
      EXPECT_EQ(given[ours + 8], std::byte{0x55});
      return;
    }
    expect_refusal(longer, MFY_ERROR_UNSUPPORTED);
    for (const std::size_t offset : parameter.enum_offsets) {
      expect_refusal(status_for(ours, ours, offset), MFY_ERROR_INVALID_ARGUMENT);
    }
  }

  const Function& function_;
  Guess guess_{};
  bool works_ = false;
};

}  // namespace

TEST(EntryPoints, RefuseBadArgumentsAndReadStructsByTheirSize) {
#define DESCRIBE(name) describe(#name, name),
  const std::vector functions{ENTRY_POINTS(DESCRIBE)};
  const std::filesystem::path folder = testing::TempDir() + "memferry-abi-" + std::to_string(getpid());
  std::filesystem::create_directories(folder);
  constexpr int no_valid_call = 2;
  std::size_t working = 0;
  // Each in a child, which need not free anything, and whose crash names the function.
  for (const Function& function : functions) {
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
      const int failures = testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count();
      alarm(120);
      std::filesystem::current_path(folder);
      const World world({});
      mf::save_safetensors(world.stream, "valid", {{"t", mf::Tensor(world.buffer(), world.layout)}}, {{"a", "b"}});
      const Trial trial(function);
      for (std::size_t index = 0; index < function.parameters.size(); ++index) trial.spoil(index);
      std::fflush(nullptr);
      const bool failed =
          testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count() != failures;
      _exit(failed ? 1 : trial.works() ? 0 : no_valid_call);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_TRUE(status == 0 || (WIFEXITED(status) && WEXITSTATUS(status) == no_valid_call))
        << function.name << ": " << status;
    if (status != 0) std::cout << "no valid call on sim: " << function.name << '\n';
    working += status == 0 ? 1 : 0;
  }
  std::filesystem::remove_all(folder);
  std::cout << working << " of " << functions.size() << " functions were also called with success\n";
  EXPECT_GT(working, functions.size() * 2 / 3);
}
