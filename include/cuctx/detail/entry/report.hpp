// Defines what report.hpp declares.
#pragma once

#include "../base/runtime.hpp"
#include "../render/json.hpp"
#include "../render/text.hpp"

CUCTX_BEGIN
CUCTX_DETAIL_DEFINE std::string report::text() const { return detail::report_text(*this); }
CUCTX_DETAIL_DEFINE std::string report::json() const { return detail::report_json(*this); }
CUCTX_END
