#include "base/os/output_file.hpp"
#include "formats/save_output.hpp"

namespace mfy {
namespace {

class SingleOutput final : public SaveOutput {
 public:
  SingleOutput(const std::string& path, const SavedFile& saved, WriteMode mode)
      : file_(path, saved.header.size() + saved.data_bytes, mode), header_bytes_(saved.header.size()) {
    file_.writer().write(0, saved.header);
  }

  Sink sink(Size) override { return Sink::of(file_.writer(), file_.is_sequential()).after(header_bytes_); }
  void finish(Size) override { file_.writer().sync(); }
  void commit() override { file_.commit(); }
  SaveOrder& order() override { return file_.order(); }

 private:
  OutputFile file_;
  Size header_bytes_;
};

}  // namespace

std::shared_ptr<SaveOutput> single_output(const std::string& path, const SavedFile& file, WriteMode mode) {
  return std::make_shared<SingleOutput>(path, file, mode);
}

}  // namespace mfy
