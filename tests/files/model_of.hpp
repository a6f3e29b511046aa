// Models of a few tensors of bytes, for tests that save and load them whole.
#pragma once

#include "folder.hpp"

class Models : public Files {
 protected:
  using Contents = std::map<std::string, Bytes>;

  /// Tensors "t0", "t1" and so on. Each `version` has other bytes.
  static Contents model_of(std::size_t count, std::size_t bytes, unsigned version = 0) {
    const Bytes all = random_bytes(bytes + count);
    Contents model;
    for (std::size_t i = 0; i < count; ++i) {
      Bytes& own = model[std::string("t").append(std::to_string(i))] = Bytes(&all[i], &all[i] + bytes);
      if (bytes != 0) own.front() = own.back() = static_cast<Byte>(version);
    }
    return model;
  }
  mf::Tensors upload(const Contents& model) const {
    mf::Tensors tensors;
    for (const auto& [name, bytes] : model) tensors.emplace(name, tensor_of(bytes, mf::dtype::uint8, {bytes.size()}));
    return tensors;
  }
  Contents contents_of(const mf::Tensors& tensors) const {
    Contents model;
    for (const auto& [name, tensor] : tensors) model.emplace(name, bytes_of(tensor));
    return model;
  }
  Contents loaded(const fs::path& path) const { return contents_of(mf::load(stream, path)); }
};
