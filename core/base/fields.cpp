#include "core/base/fields.hpp"

#include <utility>

#include "core/base/error.hpp"

namespace hpsweep {
namespace {

// One letter for each alternative of Value::data, in its order.
constexpr std::string_view kinds = "bifslt";
constexpr int deepest_value = 600;  // Past what TOML can nest, and far short of the stack.

}  // namespace

void FieldWriter::raw(std::string_view field) {
  if (std::exchange(started_, true)) line_ += '\t';
  line_ += field;
}

void FieldWriter::put(std::string_view text) {
  raw({});
  for (const char c : text) {
    switch (c) {
      case '\t': line_ += "\\t"; break;
      case '\n': line_ += "\\n"; break;
      case '\\': line_ += "\\\\"; break;
      default: line_ += c;
    }
  }
}

void FieldWriter::put(const Value& value) {
  raw(kinds.substr(value.data.index(), 1));
  std::visit([this](const auto& held) { put(held); }, value.data);
}

void FieldReader::malformed() { fail("its fields are not those of any known record"); }

void FieldReader::expect_end() const {
  if (!ended_) malformed();
}

std::string_view FieldReader::raw() {
  if (ended_) malformed();
  const std::string_view field = rest_.substr(0, rest_.find('\t'));
  ended_ = field.size() == rest_.size();
  rest_.remove_prefix(field.size() + (ended_ ? 0 : 1));
  return field;
}

std::size_t FieldReader::count() {
  std::size_t items = 0;
  get(items);
  if (items > rest_.size() + 1) malformed();  // So that a wrong count cannot exhaust memory.
  return items;
}

void FieldReader::get(std::string& text) {
  std::string_view field = raw();
  text.clear();
  for (auto slash = field.find('\\'); slash != field.npos; slash = field.find('\\')) {
    if (slash + 1 == field.size()) malformed();
    const char code = field[slash + 1];
    text += field.substr(0, slash);
    text += code == 't' ? '\t' : code == 'n' ? '\n' : code;
    field.remove_prefix(slash + 2);
  }
  text += field;
}

void FieldReader::get(Value& value) {
  const std::string_view kind = raw();
  if (kind.size() != 1 || ++depth_ > deepest_value) malformed();
  switch (kinds.find(kind)) {
    case 0: get(value.data.emplace<0>()); break;
    case 1: get(value.data.emplace<1>()); break;
    case 2: get(value.data.emplace<2>()); break;
    case 3: get(value.data.emplace<3>()); break;
    case 4: get(value.data.emplace<4>()); break;
    case 5: get(value.data.emplace<5>()); break;
    default: malformed();
  }
  --depth_;
}

}  // namespace hpsweep
