#include "base/os/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/os/temporary_files.hpp"

namespace mfy {
namespace {

namespace fs = std::filesystem;

/// As the files of a store that names each by its contents, such as the blobs of Hugging Face's cache.
bool is_named_by_hash(const fs::path& file) {
  constexpr Size shortest_hash = 32;
  const std::string name = file.filename();
  return name.size() >= shortest_hash && name.find_first_not_of("0123456789abcdef") == std::string::npos;
}

/// What a save to `path` replaces. That is where its symbolic links lead, even if nothing is there yet; but never a
/// file of such a store, which others share: then it is the link to that.
fs::path target_of(const std::string& path) {
  constexpr int most_links = 40;
  check_regular_or_absent(path);
  std::error_code error;
  fs::path target = fs::absolute(path, error);
  if (error) refuse_file("write", path, error.value());
  for (int links = 0; links < most_links; ++links) {
    const fs::path next = fs::read_symlink(target, error);
    if (error || is_named_by_hash(next)) break;
    target = target.parent_path() / next;
  }
  return target;
}

}  // namespace

OutputFile::TemporaryName::~TemporaryName() {
  if (!empty()) unlink(c_str());
}

OutputFile::OutputFile(std::string path, Size size, WriteMode mode)
    : path_(std::move(path)),
      target_(target_of(path_)),
      folder_(fs::path(target_).parent_path()),
      is_durable_(mode.durable),
      order_(target_),
      writer_{create(), path_, size, {mode.direct_io && !is_sequential(), mode.durable}} {}

template <class Create>
void OutputFile::take_temporary_name(Create&& create_as) {
  while (temporary_.empty()) {
    std::string name = temporary_name_in(folder_);
    if (create_as(name.c_str())) {
      temporary_.swap(name);
    } else if (errno != EEXIST) {
      refuse_file("write", path_);
    }
  }
}

Descriptor OutputFile::create() {
  struct stat old{};
  const bool replaces = lstat(target_.c_str(), &old) == 0 && S_ISREG(old.st_mode);
  // Renaming would get round the file's own protection.
  if (replaces && faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) != 0) refuse_file("write", path_);
  clear_abandoned_temporaries(folder_);
  Descriptor file = create(replaces ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  if (replaces) hand_on_access(target_, file);
  return file;
}

Descriptor OutputFile::create(mode_t mode) {
  Descriptor file(open(folder_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  // It gets its name through /proc.
  if (file && access(file.own_path().c_str(), F_OK) == 0) {
    claim_temporary(file);
    return file;
  }
  const auto create_as = [&](const char* name) {
    const int made = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    if (made >= 0) file = Descriptor(made);
    return made >= 0;
  };
  if (can_rename_in(folder_, path_)) {
    do {
      temporary_.clear();
      take_temporary_name(create_as);
    } while (!claim_temporary(file));
    return file;
  }
  std::string own_name = target_;
  if (!create_as(own_name.c_str())) errno == EEXIST ? refuse_to_replace(path_) : refuse_file("write", path_);
  temporary_.swap(own_name);
  return file;
}

void OutputFile::take_its_place() {
  const std::string unnamed = writer_.descriptor().own_path();
  const auto link_as = [&](const char* name) {
    return linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
  };
  if (temporary_.empty() ? link_as(target_.c_str()) : temporary_ == target_) return;
  take_temporary_name(link_as);
  if (rename(temporary_.c_str(), target_.c_str()) != 0) refuse_file("replace", path_);
}

void OutputFile::commit() {
  if (!order_.unless_overtaken([this] { take_its_place(); })) return;
  temporary_.clear();
  if (is_durable_) sync_folder(folder_);
}

void refuse_to_replace(std::string_view path) {
  throw Failure(Code::io,
                text("cannot replace ", in_quotes(path), ": its file system cannot rename, so a failure would lose",
                     " the old file; remove that first, or save under another name"),
                EEXIST);
}

}  // namespace mfy
