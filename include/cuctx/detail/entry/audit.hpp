// Defines what audit.hpp declares.
#pragma once

#include "../../audit.hpp"
#include "../report/deliver.hpp"

CUCTX_DETAIL_API_BEGIN

CUCTX_DETAIL_DEFINE report audit() {
  detail::incident i = detail::incident_at({}, 0, {}, detail::restart_note);
  i.why = occasion::audit;
  detail::shared_report r;
  if (detail::attempt([&] { r = detail::investigate(i); })) return std::as_const(*r);
  report unknown;
  unknown.occasion = occasion::audit;
  detail::attempt([&] { unknown.notes.push_back(detail::incomplete_note); });
  return unknown;
}

CUCTX_DETAIL_API_END
