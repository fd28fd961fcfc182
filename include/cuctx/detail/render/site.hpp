// Where in the kernel a fault was, as text and as JSON.
#pragma once

#include "../model/phrases.hpp"
#include "json_writer.hpp"
#include "page.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// "a 2-byte read".
inline std::string event_phrase(const site_info& site) {
  if (!site.access) return words("the exception `{}`", site.exception);
  const access_info& access = *site.access;
  const char* space = access.space == memory_space::shared  ? " in shared memory"
                      : access.space == memory_space::local ? " in local memory"
                                                            : "";
  return words("{} {}-byte {}{}", access.bytes == 8 ? "an" : "a", access.bytes, name_of(access.kind), space);
}

inline void show_site(page& out, const site_info& site) {
  constexpr std::size_t most = 6;
  const std::string& function = site.function.empty() ? site.kernel : site.function;
  std::string text = event_phrase(site);
  if (!site.file.empty()) {
    text += " at " + place(site.file, site.line);
  } else if (site.offset) {
    text += words(" at offset {} of {}", hex(*site.offset), shortened(function, 60));
  }
  std::string source = site.source;
  for (const std::vector<frame_info>* frames : {&site.inlined_at, &site.called_from}) {
    for (std::size_t i = 0; i < frames->size(); ++i) {
      const frame_info& f = (*frames)[i];
      const std::string where = place(f.file, f.line);
      if (!f.source.empty()) source = where + "    " + f.source;
      if (i + 1 < most || i + 1 == frames->size())
        text += (frames == &site.inlined_at ? ", inlined at " : ", called from ") + where;
      if (i + 1 == most && i + 1 < frames->size()) text += ", …";
    }
  }
  if (site.has_block) text += ", by block " + triple(site.block);
  if (site.has_thread) text += ", thread " + triple(site.thread);
  out.label("site").prose(site.has_block && site.has_other_threads ? text + ", among others" : text);
  if (!source.empty()) out.line("  " + source);
  if (site.access && site.access->address) out.line("address " + hex(*site.access->address));
}

inline void write_places(json_writer& out, const char* key, const std::vector<frame_info>& frames) {
  if (frames.empty()) return;
  out.array(key);
  for (const frame_info& f : frames)
    out.object({{"file", f.file}, {"line", f.line}}).text("source", f.source).end_object();
  out.end_array();
}

inline void write_site(json_writer& out, const site_info& site) {
  constexpr const char* spaces[] = {"", "global", "shared", "local"};
  out.object().text("kernel", site.kernel).text("function", site.function);
  if (site.offset) out.put({{"offset", *site.offset}});
  out.text("file", site.file).count("line", site.line).text("source", site.source);
  write_places(out, "inlined_at", site.inlined_at);
  write_places(out, "called_from", site.called_from);
  out.put({{"exception", site.exception}});
  if (site.has_block) out.integers("block", site.block);
  if (site.has_thread) out.integers("thread", site.thread);
  out.flag("other_threads", site.has_other_threads);
  if (const std::optional<access_info>& access = site.access) {
    out.text("space", spaces[static_cast<int>(access->space)]);
    out.key("access").object({{"kind", name_of(access->kind)}, {"bytes", access->bytes}});
    out.text("address", access->address ? hex(*access->address) : "").end_object();
  }
  out.end_object();
}

CUCTX_DETAIL_COLD_END
