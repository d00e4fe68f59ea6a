#include "launcher/views/report/page.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "core/base/text.hpp"
#include "launcher/system/installation.hpp"
#include "launcher/views/report/sweep_data.hpp"

namespace hpsweep {
namespace {

// The scripts are modules, so that the linter can check their names. The page joins them into one
// module, which needs none of the imports at the top of each file.
std::string page_file(std::string_view name) {
  const File file(module_directory() / "page" / name, O_RDONLY);
  std::string text = file.read(0, file.size());
  const std::size_t last_import = text.rfind(" from \"./");
  if (last_import != text.npos) text.erase(0, text.find('\n', last_import));
  return text;
}

// With no < in it, no text can end the script element that holds it.
std::string script_safe(const Json& data) {
  std::string text;
  for (const char c : data.dump(-1, ' ', false, Json::error_handler_t::replace))
    c == '<' ? text += "\\u003c" : text += c;
  return text;
}

}  // namespace

std::string report_page(const std::vector<fs::path>& directories, const Watch& watch) {
  std::vector<std::string> sweeps;
  sweeps.reserve(directories.size());
  for (const fs::path& directory : directories)
    sweeps.push_back(script_safe(sweep_data(directory, directories.size())));
  const std::string data = fmt::format(
      "<script id=\"data\" data-key=\"{}\" data-watched=\"{}\" type=\"application/json\">\n"
      "[{}]\n</script>",
      watch.key, watch.goes_on ? "yes" : "", join(sweeps, ","));
  const std::string frame = page_file("index.html");
  std::string page;
  for (const std::string_view line : split(frame, '\n')) {
    page += line == "@data"         ? data
            : line.starts_with('@') ? page_file(line.substr(1))
                                    : std::string(line);
    page += '\n';
  }
  return page;
}

}  // namespace hpsweep
