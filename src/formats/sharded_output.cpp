// A model of several files takes the place of another, so that a kill at any moment leaves the one or the other.
//
// All the files are written in a hidden folder first. What a folder loads as is decided by two names: the single file
// if it is there, and else the index. So the new shards move in under names that nothing uses, and then the index is
// replaced and the single file removed. From there on the folder is the new model, and the rest only tidies it.
//
// Usually the old shards have the names that the new ones want. Then the new ones come in under interim names, which
// the first index has. Once that is in force, each gets its proper name as a second link, and a second index has those.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/os/output_file.hpp"
#include "base/os/temporary_files.hpp"
#include "formats/model_folder.hpp"
#include "formats/save_output.hpp"
#include "formats/tensor_file.hpp"

namespace mfy {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view interim_mark = ".saved-";

/// Keeps other processes' saves from committing in a folder at the same time, where it has locks.
class FolderLock {
 public:
  explicit FolderLock(const std::string& folder) : folder_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    while (flock(folder_.get(), LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { flock(folder_.get(), LOCK_UN); }  // a forked child would keep it

 private:
  Descriptor folder_;
};

/// Files and folders that are removed again, the last first, unless the list is cleared. A folder goes only if it is
/// empty.
struct Undo : std::vector<std::string> {
  ~Undo() {
    for (; !empty(); pop_back()) std::ignore = std::remove(back().c_str());
  }
};

fs::path single_file_for(const std::string& path) {
  std::error_code error;
  const fs::path whole = fs::absolute(path, error);
  if (error) refuse_file("write", path, error.value());
  return path.ends_with(safetensors_ending) && !fs::is_directory(path, error) ? whole : whole / usual_model_name;
}

class ShardedOutput final : public SaveOutput {
 public:
  ShardedOutput(std::string path, std::vector<SavedFile> shards, std::vector<std::pair<std::string, Size>> placements,
                WriteMode mode)
      : path_(std::move(path)),
        mode_(mode),
        single_(single_file_for(path_)),
        index_(text(single_.native(), index_ending)),
        folder_(single_.parent_path()),
        stem_(single_.stem()),
        order_(single_),
        shards_(shards.size()) {
    for (Size i = 0; i < shards.size(); ++i) {
      data_bytes_ += shards[i].data_bytes;
      shards_[i].saved = std::move(shards[i]);
    }
    names_ = names_ending_in(safetensors_ending);
    if (shards_.size() == 1) names_ = {single_.filename()};
    const auto now = std::chrono::system_clock::now().time_since_epoch().count();
    interim_names_ = names_ending_in(text(interim_mark, now, safetensors_ending));
    placements_ = std::move(placements);
    index_for(interim_names_);  // the longer of the two must be within the limit
    prepare_folder();
  }

  Sink sink(Size file) override {
    const auto write = [this, file](Size offset, ByteParts parts) { writer_of(file).write(offset, parts); };
    return {path_, write, shards_[file].saved.header.size(), !hidden_};
  }

  void finish(Size file) override {
    writer_of(file).sync();
    shards_[file].writer.reset();
  }

  void commit() override {
    order_.unless_overtaken([this] {
      const FolderLock lock(folder_);
      hidden_ ? replace_model() : complete_in_place();
    });
    hidden_.reset();
  }

  SaveOrder& order() override { return order_; }

 private:
  /// Each is open only while it is written, as there may be more than a process has descriptors.
  struct Shard {
    SavedFile saved;
    std::mutex mutex;  // guards the opening
    std::optional<FileWriter> writer;
  };
  using Names = std::vector<std::string>;

  Names names_ending_in(std::string_view ending) const {
    Names names;
    for (Size i = 1; i <= shards_.size(); ++i) names.push_back(ShardName{stem_, i, shards_.size(), ending}.text());
    return names;
  }

  std::string index_for(const Names& names) const {
    return safetensors::write_index({names, placements_}, data_bytes_);
  }

  void prepare_folder() {
    std::vector<fs::path> missing;
    for (fs::path next = folder_; !is_listed(next); next = next.parent_path()) missing.push_back(next);
    for (; !missing.empty(); missing.pop_back()) {
      if (mkdir(missing.back().c_str(), ACCESSPERMS) == 0) {
        undo_.push_back(missing.back());
        sync(missing.back().parent_path());
      } else if (errno != EEXIST) {
        refuse_file("write", path_);
      }
    }
    for (const fs::path& old : {index_, single_}) {
      check_regular_or_absent(old);
      // Renaming would get round the file's own protection.
      if (faccessat(AT_FDCWD, old.c_str(), W_OK, AT_EACCESS) == 0) {
        old_model_ = old;
      } else if (errno != ENOENT) {
        refuse_file("write", old.native());
      }
    }
    if (names_as_shard(index_, single_)) {
      throw Failure(Code::io,
                    text("cannot replace the model in ", in_quotes(path_), " in one step: its index has ",
                         in_quotes(single_.filename().native()), " as a shard; save in another folder"),
                    EEXIST);
    }
    clear_abandoned_temporaries(folder_);
    if (can_rename_in(folder_, path_)) return static_cast<void>(hidden_.emplace(folder_, path_));
    if (!old_model_.empty()) refuse_to_replace(path_);
    remove_shards_but({});  // of a save that was killed
  }

  /// In the hidden folder, if there is one.
  FileWriter create(const std::string& name, Size bytes) {
    const fs::path path = (hidden_ ? fs::path(hidden_->path()) : folder_) / name;
    const mode_t permissions = old_model_.empty() ? DEFFILEMODE : S_IRUSR | S_IWUSR;
    Descriptor file(open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, permissions));
    if (!file) refuse_file("write", (folder_ / name).native());
    if (!hidden_) undo_.push_back(path);  // files are then written one after another
    if (!old_model_.empty())
      hand_on_access(access((folder_ / name).c_str(), F_OK) == 0 ? folder_ / name : old_model_, file);
    return {std::move(file), folder_ / name, bytes, {mode_.direct_io && hidden_, mode_.durable}};
  }

  const FileWriter& writer_of(Size file) {
    Shard& shard = shards_[file];
    const std::lock_guard lock(shard.mutex);
    if (shard.writer) return *shard.writer;
    FileWriter fresh = create(names_[file], shard.saved.header.size() + shard.saved.data_bytes);
    fresh.write(0, shard.saved.header);
    return shard.writer.emplace(std::move(fresh));
  }

  void write_index(const Names& names) {
    const std::string json = index_for(names);
    const FileWriter file = create(index_.filename(), json.size());
    file.write(0, json);
    file.sync();
  }

  void sync(const fs::path& folder) const {
    if (mode_.durable) sync_folder(folder.native());
  }

  fs::path hidden(const fs::path& name) const { return hidden_ ? hidden_->path() / name : name; }

  void move_in(const std::string& name, const std::string& as) const {
    if (rename(hidden(name).c_str(), (folder_ / as).c_str()) != 0) refuse_file("replace", (folder_ / as).native());
  }

  void complete_in_place() {
    if (shards_.size() > 1) write_index(names_);
    undo_.clear();
  }

  void replace_model() {
    if (shards_.size() == 1) {
      move_in(names_[0], names_[0]);
      undo_.clear();
      sync(folder_);
      if (unlink(index_.c_str()) == 0) sync(folder_);
      ignore_errors([this] { remove_shards_but({}); });
      return;
    }
    const bool are_free =
        std::ranges::none_of(names_, [this](const std::string& name) { return is_listed(folder_ / name); });
    const Names* in_force = are_free ? &names_ : &interim_names_;
    put_in_force(*in_force);
    // The save has succeeded. Where there are no links, the shards keep their interim names.
    const bool is_tidy = are_free || ignore_errors([this] { give_proper_names(); });
    ignore_errors([&] { remove_shards_but(is_tidy ? names_ : *in_force); });
  }

  void put_in_force(const Names& names) {
    write_index(names);
    Undo moved;
    moved.reserve(names.size() + 1);
    for (Size i = 0; i < names.size(); ++i) {
      moved.push_back(folder_ / names[i]);
      move_in(names_[i], names[i]);
    }
    // Nothing after the rename needs memory, so no failure takes back the shards of an index that is in force.
    const bool has_single = is_listed(single_);
    sync(folder_);
    if (has_single) moved.push_back(index_);
    move_in(index_.filename(), index_.filename());
    sync(folder_);
    if (has_single && unlink(single_.c_str()) != 0) refuse_file("remove", single_.native());
    moved.clear();
    undo_.clear();
    if (has_single) sync(folder_);
  }

  void give_proper_names() {
    for (Size i = 0; i < names_.size(); ++i) {
      if (link((folder_ / interim_names_[i]).c_str(), hidden(names_[i]).c_str()) != 0) refuse_file("link", names_[i]);
      move_in(names_[i], names_[i]);
    }
    write_index(names_);
    sync(folder_);
    move_in(index_.filename(), index_.filename());
    sync(folder_);
  }

  /// Only names that a save gives are taken to be the model's.
  void remove_shards_but(Names kept) const {
    std::ranges::sort(kept);
    for (const std::string& name : names_in(folder_)) {
      const std::optional<ShardName> shard = ShardName::of(name);
      const bool is_ours = shard && shard->stem == stem_ && shard->text() == name &&
                           name.ends_with(safetensors_ending) &&
                           (shard->ending == safetensors_ending || shard->ending.starts_with(interim_mark));
      if (is_ours && !std::ranges::binary_search(kept, name)) unlink((folder_ / name).c_str());
    }
  }

  const std::string path_;  // as the user gave it
  const WriteMode mode_;
  const fs::path single_;
  const fs::path index_;
  const fs::path folder_;
  const std::string stem_;
  SaveOrder order_;
  fs::path old_model_;  // its single file or its index, if there is one
  Names names_;
  Names interim_names_;
  std::vector<std::pair<std::string, Size>> placements_;
  Size data_bytes_ = 0;
  Undo undo_;
  std::optional<TemporaryFolder> hidden_;  // none on a mount that cannot rename
  std::vector<Shard> shards_;
};

}  // namespace

std::shared_ptr<SaveOutput> sharded_output(const std::string& path, std::vector<SavedFile> shards,
                                           std::vector<std::pair<std::string, Size>> placements, WriteMode mode) {
  return std::make_shared<ShardedOutput>(path, std::move(shards), std::move(placements), mode);
}

}  // namespace mfy
