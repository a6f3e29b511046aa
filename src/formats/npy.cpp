#include "formats/npy.hpp"

#include <algorithm>

#include "formats/npy_descr.hpp"

namespace mfy::npy {
namespace {

using namespace std::string_view_literals;

constexpr Size data_alignment = 64;  // as NumPy writes it

void read_shape(Literals& header, Entry& entry) {
  entry.shape.clear();
  header.expect("(");
  header.each_until(")", [&] {
    if (entry.shape.size() == max_rank) refuse_format("its shape has more than ", max_rank, " axes");
    entry.shape.push_back(header.count());
  });
}

void read_order(Literals& header, Entry& entry) { entry.column_major = header.boolean(); }

std::string from_latin1(std::string_view latin1) {
  std::string utf8;
  for (const char letter : latin1) {
    const auto code = static_cast<unsigned char>(letter);
    if (code >= 0x80) utf8 += static_cast<char>(0xC0U | code >> 6U);
    utf8 += static_cast<char>(code >= 0x80 ? code & 0xBFU : code);
  }
  return utf8;
}

struct Field {
  std::string_view key;
  void (*read)(Literals&, Entry&);
  bool is_given = false;
};

}  // namespace

HeaderPlace locate(std::string_view start, Size file_size) {
  const Size major = little_endian(start, magic.size(), 1);
  const Size minor = little_endian(start, magic.size() + 1, 1);
  if (major < 1 || major > 3 || minor != 0) {
    refuse_format("it has version ", major, ".", minor, " of the .npy format, and only 1.0, 2.0 and 3.0 are known");
  }
  const Size at = magic.size() + 2;
  const Size width = major == 1 ? 2 : 4;
  return checked({at + width, little_endian(start, at, width), major == 3}, file_size);
}

Entry parse(std::string_view dictionary, HeaderPlace place, Size file_size) {
  std::array<Field, 3> fields{{{"descr", read_descr}, {"fortran_order", read_order}, {"shape", read_shape}}};
  Entry entry;
  Literals header(dictionary);
  header.expect("{");
  header.each_until("}", [&] {
    const std::string_view key = header.string();
    auto* const field = std::ranges::find(fields, key, &Field::key);
    if (field == fields.end()) refuse_format("its header has the unknown key ", in_quotes(key));
    header.expect(":");
    field->read(header, entry);  // of a key that comes twice, Python keeps the last
    field->is_given = true;
  });
  header.expect_end();
  for (const Field& field : fields) {
    if (!field.is_given) refuse_format("its header has no '", field.key, "'");
  }

  if (!place.is_utf8) entry.stored_type = from_latin1(entry.stored_type);
  entry.offset = place.end();
  entry.size = bits_in(entry) / 8;
  if (!fits(entry.offset, entry.size, file_size)) {
    refuse_format("it is cut short: its shape ", shape_text(entry.shape), " needs ", Bytes{entry.size}, ", and ",
                  Bytes{file_size - entry.offset}, " follow the header");
  }
  return entry;
}

std::string write(const Entry& entry) {
  const std::optional<std::string> descr = descr_of(entry.dtype);
  if (!descr) {
    fail(Code::unsupported, "the tensor is ", entry.dtype, ", which .npy lacks; save it as safetensors");
  }
  const std::string list = shape_text(entry.shape);
  std::string dictionary =
      text("{'descr': '", *descr, "', 'fortran_order': ", entry.column_major ? "True" : "False", ", 'shape': (",
           list.substr(1, list.size() - 2), entry.shape.size() == 1 ? "," : "", "), }");
  // Version 1.0 has room for any shape of the greatest rank.
  std::string out = text(magic, "\1\0"sv);
  const Size before = out.size() + 2;
  dictionary.resize(round_up(before + dictionary.size() + 1, data_alignment) - before, ' ');
  dictionary.back() = '\n';
  append_little_endian(out, dictionary.size(), 2);
  return out + dictionary;
}

}  // namespace mfy::npy
