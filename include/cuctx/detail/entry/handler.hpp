// Defines what handler.hpp declares, and `last_report`. The fallback shares it.
#pragma once

#include "../../handler.hpp"
#include "../../state.hpp"
#include "../base/checks.hpp"
#include "../capture/tensor.hpp"
#include "../report/deliver.hpp"

CUCTX_DETAIL_COLD_BEGIN

CUCTX_DETAIL_DEFINE void install_handler(callback<void, report> handler) {
  if (handler.invoke != nullptr) platform::pin_library(reinterpret_cast<const void*>(handler.invoke));
  auto* added = new kept_handler{handler, {nullptr}};
  added->next = this_mailbox().handler.exchange(added);
}

CUCTX_DETAIL_DEFINE void install_rule(callback<std::optional<hint>, evidence> added) {
  platform::pin_library(reinterpret_cast<const void*>(added.invoke));
  auto* kept = new kept_rule{added, {nullptr}};
  std::atomic<kept_rule*>* link = &this_mailbox().rules;
  for (kept_rule* there = nullptr; !link->compare_exchange_strong(there, kept); there = nullptr)
    link = &there->next;
}

CUCTX_DETAIL_COLD_END

CUCTX_DETAIL_API_BEGIN

CUCTX_DETAIL_DEFINE void skip_check(std::string_view id) {
  const std::uint32_t bit = detail::check_bit(id);
  if (bit == 0) detail::reject(id, ("this is no check: the checks are " + detail::valid_checks()).c_str());
  detail::this_mailbox().skipped_checks |= bit;
}

CUCTX_DETAIL_DEFINE std::optional<report> last_report() {
  const std::uint64_t serial = detail::thread_serial();
  detail::failures& failed = detail::this_mailbox().failed;
  const detail::shared_report last = (detail::locked(failed.lock), failed.last_reports.find(serial));
  if (!last) return {};
  return std::as_const(*last);
}

CUCTX_DETAIL_API_END
