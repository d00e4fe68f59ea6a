#include "sweep/policy/search/csv.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "sweep/config/encoding.hpp"
#include "sweep/config/section.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t most_title_rows = 50;
constexpr std::string_view column_prefix = "params_";  // As trials.csv has it.

struct CsvRow {
  int line = 1;
  std::vector<std::string> cells{""};
  bool unclosed = false;  // A quote runs on to the end of the file.
};

// Without the no-break and zero-width spaces that come with pasting.
std::string tidy(std::string cell) {
  for (const char* blank : {"\u00a0", "\u202f"}) cell = with_replaced(cell, blank, " ");
  for (const char* unseen : {"\u200b", "\ufeff", "\x1a"}) cell = with_replaced(cell, unseen, "");
  return std::string(trim(cell));
}

// Rows with nothing in them are left out.
std::vector<CsvRow> split_rows(std::string_view text, char separator, std::size_t most) {
  std::vector<CsvRow> rows;
  CsvRow row;
  int line = 1;
  const auto finish_row = [&] {
    for (std::string& cell : row.cells) cell = tidy(std::move(cell));
    if (!join(row.cells, "").empty()) rows.push_back(std::move(row));
    row = {.line = line};
  };
  for (std::size_t at = 0; at < text.size() && rows.size() < most; ++at) {
    const char c = text[at];
    if (c == '\n') ++line;
    if (c == '"' && row.unclosed && text.substr(at + 1).starts_with('"')) {
      row.cells.back() += text[++at];
    } else if (c == '"' && (row.unclosed || trim(row.cells.back()).empty())) {
      row.unclosed = !row.unclosed;
    } else if (c == separator && !row.unclosed) {
      row.cells.emplace_back();
    } else if (c == '\n' && !row.unclosed) {
      finish_row();
    } else {
      row.cells.back() += c;
    }
  }
  finish_row();
  return rows;
}

// Finds the parameter that a heading means: "Batch Size", "batch-size" or "params_batch_size".
class Headings {
 public:
  explicit Headings(const Space& space) {
    for (const Parameter& parameter : space) {
      exact_[parameter.name] = &parameter;
      const auto [entry, is_new] = loose_.emplace(loose(parameter.name), &parameter);
      if (!is_new) entry->second = nullptr;
    }
  }

  [[nodiscard]] const Parameter* find(const std::string& heading) const {
    if (!prefixed(heading)) return named(heading);
    const std::string name = heading.substr(column_prefix.size());
    // Ray Train wraps the parameters in a table of its own.
    constexpr std::string_view wrapper = "train_loop_config/";
    return named(name.starts_with(wrapper) && !named(name) ? name.substr(wrapper.size()) : name);
  }
  // With "params_" as in Optuna, "params." as in MLflow, or "config/" as in Ray Tune.
  [[nodiscard]] bool prefixed(const std::string& heading) const {
    const std::string start = lower_case(heading.substr(0, column_prefix.size()));
    return (loose(start) == "params" || start == "config/" || start == "config.") &&
           !named(heading);
  }

 private:
  static std::string loose(std::string_view name) {
    std::string key = lower_case(name);
    std::erase_if(key,
                  [](char c) { return std::string_view(" \n_-./#").find(c) != std::string::npos; });
    return key;
  }
  [[nodiscard]] const Parameter* named(const std::string& name) const {
    if (exact_.contains(name)) return exact_.at(name);
    return loose_.contains(loose(name)) ? loose_.at(loose(name)) : nullptr;
  }

  std::map<std::string, const Parameter*> exact_, loose_;
};

// The number, if `text` is one with this decimal mark and maybe the other between thousands.
std::optional<Value> read_number(std::string text, char decimal) {
  text = with_replaced(with_replaced(text, "\u2212", "-"), "\u2019", "'");
  if (text.starts_with('\'') || text.starts_with('+')) text.erase(0, 1);
  const bool percent = text.ends_with('%');
  if (percent) text = std::string(trim(text.substr(0, text.size() - 1)));

  const std::size_t first = text.starts_with('-') ? 1 : 0;
  const std::string group_marks{decimal == '.' ? ',' : '.', ' ', '\'', '_'};
  const auto is_mark = [&](char c) { return group_marks.find(c) != std::string::npos; };
  const std::size_t end =
      std::min(text.find_first_not_of("0123456789" + group_marks, first), text.size());
  if (std::ranges::any_of(text, is_mark)) {
    // Thousands stand in threes before the decimal mark, after no zero, and with no exponent.
    if (text[first] == '0' || is_mark(text[first]) || text.find_first_of("eE") != text.npos)
      return std::nullopt;
    for (std::size_t at = first; at < text.size(); ++at) {
      if (is_mark(text[at]) != (at < end && (end - at) % 4 == 0)) return std::nullopt;
    }
    std::erase_if(text, is_mark);
  }
  std::ranges::replace(text, decimal, '.');
  if (percent) text += "e-2";
  if (const auto integer = parse_number<std::int64_t>(text)) return Value{*integer};
  const auto number = parse_number<double>(text);
  return number && std::isfinite(*number) ? std::optional(Value{*number}) : std::nullopt;
}

std::optional<Value> read_flag(const std::string& word) {
  constexpr std::array yes{"true", "yes", "y", "on", "1", "wahr", "vrai"};
  constexpr std::array no{"false", "no", "n", "off", "0", "falsch", "faux"};
  if (std::ranges::count(yes, word) > 0) return Value{true};
  if (std::ranges::count(no, word) > 0) return Value{false};
  return std::nullopt;
}

bool means_nothing(const std::string& word) {
  constexpr std::array words{"", "-", "na", "n/a", "#n/a", "nan", "null", "none"};
  return std::ranges::count(words, word) > 0;
}

// Any other stray column may be a parameter that the user expects the trial to get.
bool is_for_people(const std::string& heading) {
  constexpr std::array words{"#",      "id",      "trial",       "name",
                             "note",   "notes",   "comment",     "comments",
                             "remark", "remarks", "description", "unnamed: 0"};
  return std::ranges::count(words, lower_case(heading)) > 0;
}

// The columns that W&B's table of runs has beside each run's config and results.
bool is_of_wandb(const std::string& heading, const Space& space) {
  constexpr std::array words{"name",    "state",   "notes", "user",  "tags",
                             "created", "runtime", "sweep", "_wandb"};
  return std::ranges::count(words, lower_case(heading)) > 0 &&
         std::ranges::count(space, heading, &Parameter::name) == 0;
}

// People's own tables have a name and notes too.
bool is_from_wandb(std::vector<std::string> header, const Space& space) {
  std::erase_if(header, [&](const std::string& it) { return !is_of_wandb(it, space); });
  return header.size() > 1 && !std::ranges::all_of(header, is_for_people);
}

class PointsReader {
 public:
  PointsReader(std::string_view text, const Space& space) : space_(space), headings_(space) {
    find_header(text);
    name_columns();
    find_decimal_mark();
  }

  [[nodiscard]] std::vector<GivenPoint> read() const {
    std::vector<GivenPoint> points;
    for (const CsvRow& row : rows_) {
      check_shape(row);
      GivenPoint& point = points.emplace_back(GivenPoint{fmt::format("line {}", row.line)});
      for (std::size_t i = 0; i < std::min(row.cells.size(), columns_.size()); ++i) {
        if (!columns_[i]) continue;
        if (auto value = read_cell(*columns_[i], row.cells[i], row.line)) {
          point.params.push_back({columns_[i]->name, std::move(*value)});
        }
      }
      if (point.params.empty()) points.pop_back();
    }
    return points;
  }

 private:
  // The separator and the header are those with which the most parameters are named.
  void find_header(std::string_view text) {
    std::ptrdiff_t most = 0;
    // The comma is last, so that a single column can have decimal commas.
    for (const char separator : {';', '\t', '|', ','}) {
      for (const CsvRow& row : split_rows(text, separator, most_title_rows)) {
        const auto named = std::ranges::count_if(
            row.cells, [&](const std::string& cell) { return headings_.find(cell) != nullptr; });
        if (named <= most) continue;
        most = named;
        separator_ = separator;
        header_ = row;
      }
    }
    if (most == 0) {
      reject("line 1: no header names a parameter; start the file with a line such as {}",
             first_line(join(searched_names(space_), ","), 100));
    }
    rows_ = split_rows(text, separator_, text.size());
    std::erase_if(rows_, [&](const CsvRow& row) {
      return row.line <= header_.line || row.cells == header_.cells ||
             (row.cells.front().starts_with("# ") && !row.unclosed);
    });
  }

  void name_columns() {
    // Beside such columns stand results, which may even be named like a parameter.
    const bool with_results = std::ranges::any_of(
        header_.cells, [&](const std::string& cell) { return headings_.prefixed(cell); });
    const bool from_wandb = !with_results && is_from_wandb(header_.cells, space_);
    is_export_ = with_results || from_wandb;
    for (const std::string& heading : header_.cells) {
      const bool derived = std::ranges::any_of(space_.derived, [&](const Parameter& parameter) {
        return heading == std::string(column_prefix) + parameter.name;
      });
      const bool skipped =
          heading.empty() || derived || (with_results && !headings_.prefixed(heading)) ||
          (from_wandb && (is_of_wandb(heading, space_) || !headings_.find(heading)));
      const Parameter* parameter = skipped ? nullptr : headings_.find(heading);
      if (!skipped && !parameter && !is_for_people(heading)) {
        reject("line {}: the column {} is not a parameter; remove it, add it to [params], or {}",
               header_.line, first_line(heading, 60), suggestion(heading, searched_names(space_)));
      }
      if (parameter && std::ranges::count(columns_, parameter) > 0) {
        reject("line {}: {} has two columns; keep one", header_.line, parameter->name);
      }
      columns_.push_back(parameter);
    }
    // Nothing tells its results from its parameters, so one of another name would pass unnoticed.
    for (const Parameter& parameter : space_) {
      if (!from_wandb || !parameter.searched() || !parameter.when.empty() ||
          std::ranges::count(columns_, &parameter) > 0)
        continue;
      reject(
          "line {0}: W&B's table has no column {1}; rename the one that is meant, or add an "
          "empty column {1} to have it drawn at random",
          header_.line, parameter.name);
    }
  }

  // From the numbers that read only one way, such as 0,5.
  void find_decimal_mark() {
    bool points = false, commas = false;
    for (const CsvRow& row : rows_) {
      for (std::size_t i = 0; i < std::min(row.cells.size(), columns_.size()); ++i) {
        if (!columns_[i]) continue;
        const auto point = read_number(row.cells[i], '.'), comma = read_number(row.cells[i], ',');
        points = points || (point && !comma);
        commas = commas || (comma && !point);
      }
    }
    if (points != commas) decimal_ = points ? '.' : ',';
  }

  void check_shape(const CsvRow& row) const {
    if (row.unclosed) reject("line {}: a quote is never closed; close it", row.line);
    // The first column may be a row number with no heading, as pandas writes it.
    for (std::size_t i = 1; i < std::max(row.cells.size(), columns_.size()); ++i) {
      const bool headed = i < columns_.size() && !header_.cells[i].empty();
      if (i < row.cells.size() && !headed && !row.cells[i].empty()) {
        reject(
            "line {}: cell {} ({}) has no heading; give it one, or put quotes around a value "
            "that has a separator in it",
            row.line, i + 1, first_line(row.cells[i], 60));
      }
      if (i >= row.cells.size() && columns_[i] && columns_[i]->when.empty()) {
        reject("line {}: it ends before the column {}; complete the line, or remove it", row.line,
               columns_[i]->name);
      }
    }
  }

  [[nodiscard]] std::optional<Value> read_cell(const Parameter& parameter, const std::string& cell,
                                               int line) const {
    if (auto option = spelt_option(parameter, cell)) return option;
    if (const std::string word = lower_case(cell); means_nothing(word)) {
      // An export has every value, and writes None as pandas does.
      const bool is_none = (is_export_ || word == "null") && parameter.can_take(none_value());
      return is_none ? std::optional(none_value()) : std::nullopt;
    }
    auto point = read_number(cell, '.'), comma = read_number(cell, ',');
    if (!point || !comma || *point == *comma) return point.value_or(comma.value_or(Value{cell}));
    if (decimal_) return decimal_ == '.' ? point : comma;
    if (separator_ == ',' && cell.find(',') == cell.npos) return point;
    if (!parameter.can_take(*comma)) return point;
    if (!parameter.can_take(*point)) return comma;
    reject("line {}: {} is {}, which may mean {} or {}; write it as one of those, with e0 after it",
           line, parameter.name, cell, to_toml(*point), to_toml(*comma));
  }

  const Space& space_;
  Headings headings_;
  bool is_export_ = false;
  char separator_ = ',';
  std::optional<char> decimal_;
  CsvRow header_;
  std::vector<const Parameter*> columns_;  // Null where a column is passed over.
  std::vector<CsvRow> rows_;
};

}  // namespace

std::optional<Value> spelt_option(const Parameter& parameter, const std::string& cell) {
  if (std::holds_alternative<Range>(parameter.domain)) return std::nullopt;
  const auto loose = [](std::string_view text) {
    std::string key = lower_case(text);
    std::erase_if(key, [](char c) { return c == ' ' || c == '"' || c == '\''; });
    // Python's tuples are lists here.
    return with_replaced(with_replaced(with_replaced(key, ",)", ")"), "(", "["), ")", "]");
  };
  std::vector<Value> close;
  for (std::uint64_t i = 0; i < parameter.size(); ++i) {
    Value option = parameter.at(i);
    const std::string text = to_plain_text(option);
    if (text == cell || "'" + text == cell) return option;
    const bool same = as<bool>(option) ? read_flag(lower_case(cell)) == option
                                       : !as_number(option) && loose(text) == loose(cell);
    if (same) close.push_back(std::move(option));
  }
  return close.size() == 1 ? std::optional(close.front()) : std::nullopt;
}

std::vector<GivenPoint> read_csv_points(std::string_view bytes, const Space& space) {
  return PointsReader(plain_text(bytes), space).read();
}

}  // namespace hpsweep
