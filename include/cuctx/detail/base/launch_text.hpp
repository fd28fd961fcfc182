// What the source text of a checking macro says of the work that it enqueues.
#pragma once

#include "kinds.hpp"
#include "source_text.hpp"

CUCTX_DETAIL_COLD_BEGIN

enum class text_form : std::uint8_t {
  unread,
  one_launch,  ///< `name<<<...>>>(...)`
  launches,    ///< The text doesn't tell which kernel, but nothing else follows a launch.
  launch_and_call,
  one_transfer,   ///< One call of CUDA's that needs no multiprocessor, or that launches a graph.
  with_transfer,  ///< Such a call, among others.
  no_call,
  library_work,  ///< One call of a library's own function, on the stream of its handle or plan.
  // A call of one of NVIDIA's libraries that enqueues nothing of its own.
  library_setup,
  library_handle,  ///< It makes a handle or a plan,
  library_stream,  ///< or gives one a stream.
  group_start,     ///< Of NCCL's.
  group_end,
};

/// The place after the parenthesis that closes the one at `open`, or the end.
inline std::size_t after_parentheses(std::string_view text, std::size_t open) {
  const std::size_t close = closing_parenthesis(text, open);
  return close != std::string_view::npos ? close + 1 : text.size();
}

/// Whether `text` is a call of `name`, a part of it, and nothing else.
inline bool is_one_call(std::string_view text, std::string_view name) {
  const std::size_t open = text.find('(');
  return !name.empty() && name.data() < text.data() + open && after_parentheses(text, open) == text.size();
}

/// The first function of the runtime or the driver that `text` calls and whose name goes on, after the
/// prefix, with one of `stems`; else nothing.
inline std::string_view cuda_call_in(std::string_view text, std::initializer_list<const char*> stems) {
  for (std::size_t at = 0; (at = text.find("cu", at)) != std::string_view::npos;) {
    const std::size_t start = at;
    while (at < text.size() && is_name_character(text[at])) ++at;
    const std::string_view name = text.substr(start, at - start);
    if ((start != 0 && is_name_character(text[start - 1])) || !starts_with(trimmed(text.substr(at)), "("))
      continue;
    for (const char* stem : stems) {
      if (starts_with(name.substr(starts_with(name, "cuda") ? 4 : 2), stem)) return name;
    }
  }
  return {};
}

/// By the name of the first function of a library that `text` calls.
inline text_form library_form(std::string_view text) {
  std::string_view name = cuda_call_in(text, {"blas", "dnn", "fft", "solver", "sparse"});
  // Such as cufft_forward, which is the program's.
  const std::size_t own = name.find_first_not_of("abcdefghijklmnopqrstuvwxyz");
  if (own == std::string_view::npos || name[own] < 'A' || name[own] > 'Z') name = {};
  // These take a stream as an argument, or have several.
  const bool has_own_streams = contains(name, "Lt") || contains(name, "blasXt") || contains(name, "solverMg");
  const bool is_on_handle = is_one_call(text, name) && !has_own_streams &&
                            starts_with(text.substr(starts_with(text, "::") ? 2 : 0), name);
  if (name.empty()) name = text.substr(contains(text, "nccl") ? text.find("nccl") : text.size());
  name = name.substr(0, name.find('('));
  if (contains(name, "SetStream")) return text_form::library_stream;
  if (contains(name, "GroupStart")) return text_form::group_start;
  if (contains(name, "GroupEnd")) return text_form::group_end;
  const text_form work = is_on_handle ? text_form::library_work : text_form::launches;
  if (name == "cudnnSetTensor") return work;
  if (ends_with(name, "Create") || contains(name, "Create_v") || starts_with(name, "cufftPlan"))
    return text_form::library_handle;
  for (const char* part : {"Create", "Destroy", "Get", "Set", "Init", "Plan", "Find", "Finalize", "Estimate",
                           "Check", "Query", "Log", "ufferSize", "Comm", "Group", "Mem", "RedOp"}) {
    if (contains(name, part)) return text_form::library_setup;
  }
  return contains(text, "(") ? work : text_form::no_call;
}

inline text_form read_form(std::string_view text) {
  while (starts_with(text, "(") && after_parentheses(text, 0) == text.size())
    text = trimmed(text.substr(1, text.size() - 2));
  const std::size_t first = text.find("<<<");
  if (first == std::string_view::npos) {
    const std::string_view name = cuda_call_in(
        text, {"Memcpy", "Memset", "MemPrefetch", "GraphLaunch", "LaunchHostFunc", "StreamWait"});
    if (name.empty()) return library_form(text);
    return is_one_call(text, name) ? text_form::one_transfer : text_form::with_transfer;
  }
  int count = 0;
  for (std::size_t at = first; at != std::string_view::npos; ++count) {
    const std::size_t end = after_parentheses(text, text.find('(', text.find(">>>", at)));
    at = text.find("<<<", end);
    if (contains(text.substr(end, at - end), "(")) return text_form::launch_and_call;
  }
  const std::string_view name = trimmed(text.substr(0, first));
  for (const char c : name.substr(0, name.find('<'))) {
    if (!is_name_character(c) && c != ':') return text_form::launches;
  }
  return count == 1 ? text_form::one_launch : text_form::launches;
}

CUCTX_DETAIL_COLD_END
