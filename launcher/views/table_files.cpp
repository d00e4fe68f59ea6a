#include "launcher/views/table_files.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace hpsweep {
namespace {

void put_cell(std::string& csv, std::int64_t number) { csv += std::to_string(number); }

void put_cell(std::string& csv, OptionalNumber number) {
  if (number) csv += number_text(*number);
}

void put_cell(std::string& csv, const std::string& text) {
  const std::size_t first = text.find_first_not_of(' ');
  const bool formula =
      first != text.npos && std::string_view("=+-@\t\r").find(text[first]) != text.npos;
  // With a semicolon too, which is the separator of spreadsheets in many countries.
  const bool quoted = text.find_first_of(",;\t\"\r\n") != text.npos;
  if (quoted) csv += '"';
  if (formula) csv += '\'';
  for (const char c : text) csv.append(c == '"' ? 2 : 1, c);
  if (quoted) csv += '"';
}

void put_cell(std::string& csv, const Value* value) {
  if (value == nullptr) return;
  if (as_number(*value)) {
    csv += to_plain_text(*value);
  } else {
    put_cell(csv, to_plain_text(*value));
  }
}

template <class T>
void write_numbers(Hdf5File& file, const std::string& key, const std::vector<T>& numbers,
                   DType dtype = dtype_of<T>()) {
  file.write(key, {dtype, {std::ssize(numbers)}}, numbers.data());
}

template <class T>
std::vector<T> converted(const auto& cells, auto convert) {
  std::vector<T> values(cells.size());
  std::ranges::transform(cells, values.begin(), convert);
  return values;
}

void put_column(Hdf5File& file, const std::string& key, const Column::Integers& cells) {
  write_numbers(file, key, cells);
}

void put_column(Hdf5File& file, const std::string& key, const Column::Numbers& cells) {
  write_numbers(file, key, converted<double>(cells, [](auto cell) { return cell ? *cell : NAN; }));
}

void put_column(Hdf5File& file, const std::string& key, const Column::Texts& cells) {
  file.write_texts(key, cells);
}

// In the narrowest type that holds every cell.
void put_column(Hdf5File& file, const std::string& key, const Column::Values& cells) {
  using Cell = const Value*;
  if (std::ranges::all_of(cells, [](Cell cell) { return cell && as<std::int64_t>(*cell); })) {
    write_numbers(file, key, converted<std::int64_t>(cells, [](Cell cell) {
                    return *as<std::int64_t>(*cell);
                  }));
  } else if (std::ranges::all_of(cells, [](Cell cell) { return cell && as<bool>(*cell); })) {
    write_numbers(file, key,
                  converted<std::uint8_t>(cells, [](Cell cell) { return *as<bool>(*cell); }),
                  DType::boolean);
  } else if (std::ranges::all_of(cells, [](Cell cell) { return !cell || as_number(*cell); })) {
    write_numbers(file, key, converted<double>(cells, [](Cell cell) {
                    return cell ? *as_number(*cell) : NAN;
                  }));
  } else {
    file.write_texts(key, converted<std::string>(cells, [](Cell cell) {
                       return cell ? valid_utf8(to_plain_text(*cell)) : "";
                     }));
  }
}

// Whether put_column() would give an integer, a flag or a list back as something else.
bool loses_types(const Column::Values& cells) {
  const auto is_like_the_first = [&](const Value* cell) {
    return cell && cell->data.index() == cells[0]->data.index() && !as<Value::List>(*cell) &&
           !as<Value::Table>(*cell);
  };
  return !std::ranges::all_of(cells, is_like_the_first) &&
         !std::ranges::all_of(cells, [](const Value* cell) { return !cell || as<double>(*cell); });
}

// HDF5 reads "val/loss" as a path, which works unless a part is empty, or "val" is a column too.
std::string dataset_name(const std::string& name, std::set<std::string>& columns) {
  bool is_path = true;
  std::size_t end = 0;
  for (const std::string_view part : split(name, '/')) {
    end += part.size() + 1;
    is_path = is_path && !part.empty() && part != "." &&
              (end > name.size() || !columns.contains(name.substr(0, end - 1)));
  }
  if (is_path) return name;
  std::string flat = name == "." ? "%2E" : "";
  for (const char c : flat.empty() ? name : "") flat += c == '/' ? "%2F" : std::string(1, c);
  while (!columns.insert(flat).second) flat += '_';
  return flat;
}

}  // namespace

void write_csv(const File& file, const Table& table) {
  std::string csv;
  for (const Column& column : table) {
    put_cell(csv, column.name);
    csv += &column == &table.back() ? '\n' : ',';
  }
  const std::size_t rows =
      std::visit([](const auto& cells) { return cells.size(); }, table[0].cells);
  for (std::size_t row = 0; row < rows; ++row) {
    for (const Column& column : table) {
      std::visit([&](const auto& cells) { put_cell(csv, cells[row]); }, column.cells);
      csv += &column == &table.back() ? '\n' : ',';
    }
    if (csv.size() < 1 << 20) continue;
    file.write(csv);
    csv.clear();
  }
  file.write(csv);
}

void write_hdf5(Hdf5File& file, const std::string& group, const Table& table) {
  file.make_group(group);
  std::set<std::string> names;
  for (const Column& column : table) names.insert(column.name);
  Value::List index;
  for (const Column& column : table) {
    const std::string key = group + "/" + dataset_name(column.name, names);
    std::visit([&](const auto& cells) { put_column(file, key, cells); }, column.cells);
    Value::Table entry{{"name", {valid_utf8(column.name)}}, {"path", {valid_utf8(key)}}};
    if (const auto* cells = std::get_if<Column::Values>(&column.cells);
        cells && loses_types(*cells)) {
      const std::string twin = fmt::format("json/{}/{}", group, index.size());
      file.write_texts(twin, converted<std::string>(*cells, [](const Value* cell) {
                         return cell ? to_json(*cell) : "null";
                       }));
      entry.push_back({"json", {twin}});
    }
    index.push_back({std::move(entry)});
  }
  file.set_attribute(group, "columns", to_json({index}));
}

}  // namespace hpsweep
