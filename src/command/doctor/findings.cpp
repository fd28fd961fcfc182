#include "findings.hpp"

#include <algorithm>
#include <cuctx/detail/model/machine.hpp>
#include <cuctx/detail/render/json_writer.hpp>
#include <cuctx/detail/render/page.hpp>

using namespace cuctx::detail;

namespace command {

namespace {

void show_python(page& out, const python_summary& python) {
  const std::string name = python.interpreter.empty() ? "no interpreter" : python.interpreter;
  out.label("python").line(python.version.empty() ? name : words("{} ({})", name, python.version));
  if (python.packages.empty()) out.line("no package that uses CUDA");
  out.label("package");
  for (const package_summary& one : python.packages) {
    out.line(words("{}{}{}", one.name, one.version.empty() ? "" : " " + one.version,
                   one.build.empty() ? "" : ", built for " + one.build));
  }
  std::vector<std::string> wheels;
  wheels.reserve(python.nvidia_wheels.size());
  for (const package_summary& one : python.nvidia_wheels)
    wheels.push_back(words("{}=={}", text_after(one.name, "-"), one.version));
  if (!wheels.empty()) out.label("nvidia").prose(joined(wheels));
}

void write_packages(json_writer& out, const char* key, const std::vector<package_summary>& packages) {
  out.array(key);
  for (const package_summary& one : packages) {
    out.object({{"name", one.name}, {"version", or_null(one.version)}, {"path", one.path}});
    out.put({{"build", or_null(one.build)}}).end_object();
  }
  out.end_array();
}

}  // namespace

void findings::add_limit(const std::string& what) { add_once(details.not_checked, what); }

void findings::add_gap(const std::string& what) {
  add_limit(what);
  details.has_gaps = true;
}

// A report's text is its headline, its facts and its causes, and only they are parted by empty lines.
std::string audit_text(const cuctx::report& r, const audit_details& details) {
  page out("");
  for (const python_summary& python : details.pythons) show_python(out, python);
  out.label("untested");
  for (const std::string& what : details.not_checked) out.prose(what);
  const std::string lines = out.take();
  if (lines.empty()) return r.text();

  // An environment may have dozens of packages with GPU code. Their lines above and their causes say enough.
  cuctx::report brief = r;
  if (brief.machine && !details.pythons.empty()) {
    std::vector<cuctx::binary_info>& binaries = brief.machine->binaries;
    const auto is_aside = [](const cuctx::binary_info& one) {
      return one.is_dependency && one.not_understood.empty() && is_from_wheel(one.path);
    };
    binaries.erase(std::remove_if(binaries.begin(), binaries.end(), is_aside), binaries.end());
  }
  std::string text = brief.text();
  const std::size_t headline_end = text.find("\n\n");
  if (headline_end == std::string::npos) return text;
  text.insert(std::min(text.find("\n\n", headline_end + 2), text.size()), lines.substr(1));
  if (details.has_gaps && r.machine && r.machine->can_run && !contains(text.substr(0, headline_end), ","))
    text.insert(headline_end, ", as far as it was checked");
  return text;
}

std::string audit_json(const cuctx::report& r, const audit_details& details) {
  json_writer out(1024);
  out.object({{"has_gaps", truth(details.has_gaps)}});
  out.strings("not_checked", details.not_checked).array("python");
  for (const python_summary& python : details.pythons) {
    out.object({{"interpreter", or_null(python.interpreter)}, {"version", or_null(python.version)}});
    write_packages(out, "packages", python.packages);
    write_packages(out, "nvidia_wheels", python.nvidia_wheels);
    out.end_object();
  }
  out.end_array().end_object();
  std::string json = r.json();
  return json.insert(json.rfind('}'), ", \"doctor\": " + out.take());
}

}  // namespace command
