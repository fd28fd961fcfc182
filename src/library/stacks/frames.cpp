// Turns a kept stack into the frames of a report, and decides which of them its reader needs.
#include <algorithm>
#include <cuctx/detail/base/source_text.hpp>
#include <cuctx/detail/collect/dump/source.hpp>
#include <cuctx/detail/collect/elf.hpp>
#include <optional>

#include "../pytorch/knowledge.hpp"
#include "kept.hpp"
#include "native_store.hpp"
#include "owners.hpp"
#include "shown_frames.hpp"
#include "sources.hpp"

using namespace cuctx::detail;
using namespace library;
using cuctx::frame_info;
using cuctx::launch_info;

namespace {

/// Python doesn't keep when it read a file, and a script is often edited while its job is starting.
const std::time_t loaded_at = std::time(nullptr);

/// Under Python, frames with no line are left out: most are generated launchers.
bool has_own_lines(std::string_view binary) {
  if (!is_own_binary(binary)) return false;
  const platform::input_file file{std::string(binary)};
  return elf_file(byte_range(file)).find(".debug_line") != nullptr;
}

/// "GatherBackward0", from the innermost `apply` of autograd's.
std::string backward_node_in(const std::vector<native_frame>& frames) {
  for (const native_frame& frame : frames) {
    const std::size_t apply = frame.function.find("::apply(");
    if (!starts_with(frame.function, "torch::autograd::") || apply == std::string::npos) continue;
    const std::string node = frame.function.substr(0, apply);
    return node.substr(node.rfind("::", node.find('<')) + 2);
  }
  return {};
}

/// "index", from the outermost frame such as `at::_ops::index_Tensor::call`. Some operators call the
/// program's own kernels.
std::string operator_in(const std::vector<native_frame>& frames) {
  constexpr std::string_view prefix = "at::_ops::";
  std::string name;
  for (const native_frame& frame : frames) {
    if (name.empty() && is_own_binary(frame.binary) && frame.line != 0) return {};
    if (starts_with(frame.function, prefix))
      name = frame.function.substr(prefix.size(), frame.function.find("::", prefix.size()) - prefix.size());
  }
  return operator_of_overload(name);
}

void add_native(const native_path& path, bool under_python, launch_info& launch) {
  const std::vector<native_frame> frames = native_frames(path, under_python ? has_own_lines : is_own_binary);
  launch.backward_node = backward_node_in(frames);
  if (under_python && launch.file.empty()) launch.op = operator_in(frames);
  add_native_frames(frames, under_python, launch);
  if (is_cut(path) && !under_python) add_cut(launch.stack, false);
}

/// torch.compile writes a module that calls its kernels, with the source of each in it.
bool read_generated(const python_place& place, launch_info& launch) {
  if (!contains(place.function, "call") && !contains(place.function, "partition")) return false;
  const auto text = source_text(std::string(place.file), place.first_seen);
  if (text == nullptr || !starts_with(*text, "# AOT ID")) return false;
  const std::size_t definition = text->find("\ndef " + launch.kernel + "(");
  if (definition == std::string::npos || !launch.generated.file.empty()) return true;
  const std::string_view before = std::string_view(*text).substr(0, definition + 1);
  const std::string_view comment = before.substr(std::min(before.rfind("Original ATen: ["), before.size()));
  const std::string_view operators = text_after(comment, "[");
  launch.generated.file = place.file;
  launch.generated.line = static_cast<int>(std::count(before.begin(), before.end(), '\n')) + 1;
  launch.generated.source = operators.substr(0, operators.find(']'));
  return true;
}

/// The few lines that pip writes for a package's command, such as `pytest`.
bool is_command(const python_place& place) {
  if (place.function != "<module>" || base_name(folder_of(std::string(place.file))) != "bin") return false;
  const auto text = source_text(std::string(place.file), place.first_seen);
  return text != nullptr && starts_with(source_line(*text, place.line), "sys.exit(");
}

/// What torch.compile runs in place of a function has its name, but the line of its start or of a graph
/// break. After a break, the rest of it is a function that it calls.
void fold_rewritten(std::vector<frame_info>& frames, std::size_t generated, std::size_t end) {
  while (end > generated && !contains(frames[end - 1].file, "/torch/_dynamo/eval_frame.py")) --end;
  for (std::size_t i = generated + 1; i < end; ++i) {
    if (frames[i].library == "torch" || frames[i].library == "Python") continue;
    frames[i].library = "torch";
    if (!contains(frames[i].function, "torch_dynamo_resume_in")) return;
  }
}

/// Libraries make functions with `exec`, whose file has the same name as the program of `python -c`.
void give_exec_to_callers(std::vector<frame_info>& frames, std::size_t last_generated) {
  const std::size_t end = frames.back().file == "<string>" ? last_generated : frames.size() - 1;
  for (std::size_t i = end; i-- > 0;) {
    if (frames[i].file == "<string>") frames[i].library = frames[i + 1].library;
  }
}

/// Between a framework and the program, such as a model from a package, one frame says most. With no frame of
/// the program's own, that package is the program.
void unfold_caller_of_framework(std::vector<frame_info>& frames) {
  const auto is_own = [](const frame_info& f) { return f.library.empty(); };
  const auto own = std::find_if(frames.begin(), frames.end(), is_own);
  const auto caller = std::find_if(frames.begin(), own, [&](const frame_info& f) {
    return !starts_with(f.file, "<") && f.library != frames[0].library && f.library != "torch" &&
           f.library != "Python" && f.library != "cuctx";
  });
  if (own != frames.end()) {
    if (caller != own) caller->folded = false;
    return;
  }
  const std::string program = (caller != own ? *caller : frames[0]).library;
  for (frame_info& f : frames) f.folded = f.library != program;
}

void add_python(const stack_parts& parts, launch_info& launch) {
  std::vector<const python_place*> places;
  for (const python_path* path : {parts.python, parts.backward_caller}) {
    if (path != nullptr) places.insert(places.end(), path->places.begin(), path->places.end());
  }
  std::vector<frame_info> frames(places.size());
  const std::size_t own_thread = parts.python != nullptr ? parts.python->places.size() : 0;
  std::optional<std::size_t> last_generated;
  for (std::size_t i = 0; i < places.size(); ++i) {
    const python_place& place = *places[i];
    frame_info& f = frames[i];
    f = {true, std::string(place.file),     place.line, place.column, std::string(place.function),
         {},   owner_of_script(place.file), false,      {},           0};
    if (f.library.empty() && read_generated(place, launch)) {
      f.library = "torch";
      last_generated = i;
    }
    if (f.library.empty() && is_command(place)) f.library = "Python";
  }
  if (last_generated) fold_rewritten(frames, *last_generated, own_thread);
  give_exec_to_callers(frames, last_generated.value_or(0));
  for (frame_info& f : frames) f.folded = !f.library.empty();
  unfold_caller_of_framework(frames);
  for (std::size_t i = 0; i < places.size(); ++i) {
    add_source(frames[i], loaded_at);
    launch.stack.push_back(std::move(frames[i]));
  }
  if ((parts.backward_caller != nullptr ? parts.backward_caller : parts.python)->is_cut)
    add_cut(launch.stack, true);
}

/// Python 3.10 copies the condition of a loop, and has no columns by which to know the copy.
bool is_same_call(const python_place* one, const python_place* other) {
  if (one == other) return true;
  if (one->column != 0 || one->line != other->line || one->file != other->file) return false;
  const auto text = source_text(std::string(one->file), one->first_seen);
  return text != nullptr && starts_with(source_line(*text, one->line), "while ");
}

bool is_same_path(const python_path* one, const python_path* other) {
  if (one == nullptr || other == nullptr) return one == other;
  return std::equal(one->places.begin(), one->places.end(), other->places.begin(), other->places.end(),
                    is_same_call);
}

/// The first call of a function of `jax.jit` passes through frames of JAX's, which the later ones skip.
std::uint64_t with_first_call(const launch_count& own, std::uint64_t occurrence, moment order) {
  const std::vector<const python_place*>& outer = own.of.python->places;
  const auto is_library = [](const python_place* place) { return !owner_of_script(place->file).empty(); };
  if (is_library(outer[0])) return occurrence;
  for (const launch_count* other : counts_beside(own)) {
    if (other->of.python == nullptr || other->launches != 1 || other->last >= order) continue;
    const std::vector<const python_place*>& all = other->of.python->places;
    const auto [own_end, inner] = std::mismatch(outer.rbegin(), outer.rend(), all.rbegin(), all.rend());
    if (own_end == outer.rend() && inner != all.rend() && std::all_of(inner, all.rend(), is_library))
      ++occurrence;
  }
  return occurrence;
}

/// Adds the launches that were counted apart, but that a reader would take for the same call.
std::uint64_t with_like_stacks(const launch_count& own, std::uint64_t occurrence, moment order) {
  if (own.of.python == nullptr && own.of.backward_caller != nullptr) return occurrence;
  occurrence = with_copies(own, occurrence, order, is_same_path);
  return occurrence != 0 && own.of.python != nullptr ? with_first_call(own, occurrence, order) : occurrence;
}

}  // namespace

bool library::has_binary_with_own_lines(const native_path& path) {
  const platform::uncancelled whole;
  bool found = false;
  for (std::size_t i = 0; i < path.count && !found; ++i) {
    const native_binary* binary = path.calls[i].binary;
    if (i == 0 || binary != path.calls[i - 1].binary) attempt([&] { found = has_own_lines(binary->path); });
  }
  return found;
}

void library::describe_stack(const stack_parts& parts, std::uint64_t occurrence, launch_info& launch) {
  const bool under_python = parts.python != nullptr || parts.backward_caller != nullptr;
  if (parts.native != nullptr) add_native(*parts.native, under_python || python_code() != nullptr, launch);
  if (under_python) add_python(parts, launch);
  launch.occurrence = parts.count != nullptr ? with_like_stacks(*parts.count, occurrence, launch.order) : 0;
  if (parts.test != nullptr) {
    const std::string_view test = parts.test->text();
    launch.test = test.substr(0, test.rfind(" (call)"));
  }
  place_by_stack(launch);
}
