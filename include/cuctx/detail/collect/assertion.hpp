// Reads what a failed CUCTX_DEVICE_ASSERT left in pinned memory.
#pragma once

#include "../record/history.hpp"
#include "items.hpp"

CUCTX_DETAIL_COLD_BEGIN

template <std::size_t Size>
std::string text_in(const char (&buffer)[Size]) {
  return {buffer, strnlen(buffer, Size)};
}

inline void read_assertion(const context_entry& context, std::optional<assertion_info>& into) {
  const auto* channel = static_cast<const assertion_channel*>(context.assertion.host);
  if (channel == nullptr || __atomic_load_n(&channel->published, __ATOMIC_ACQUIRE) == 0) return;
  assertion_info& failed = into.emplace();
  failed.condition = text_in(channel->condition);
  failed.file = text_in(channel->file);
  failed.function = text_in(channel->function);
  failed.line = channel->line;
  const uint3* place = channel->place;
  for (std::int64_t* to : {failed.block, failed.thread, failed.grid_size, failed.block_size}) {
    to[0] = place->x;
    to[1] = place->y;
    to[2] = place++->z;
  }
  std::string all_names = text_in(channel->names);
  // In a text that was cut, a template may have lost its end.
  if (all_names.size() + 1 == sizeof channel->names)
    all_names = all_names.substr(0, all_names.find('<')) + "...";
  const std::vector<std::string_view> names = names_of_values(all_names, magnitude(channel->value_count));
  for (int i = 0; i < channel->value_count && i < assertion_channel::max_values; ++i) {
    const auto at = static_cast<std::size_t>(i);
    failed.values.push_back(
        value_of(at < names.size() ? std::string(names[at]) : words("#{}", i + 1), channel->values[i]));
  }
  if (channel->value_count > assertion_channel::max_values) {
    failed.values.push_back(value_of(
        "(values cut)", {item::integer, magnitude(channel->value_count - assertion_channel::max_values)}));
  }
}

CUCTX_DETAIL_COLD_END
