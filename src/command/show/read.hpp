// Turns saved JSON back into the plain data of a report, as far as its text needs. It mirrors
// detail/render/json.hpp, and skips keys that it doesn't know.
#pragma once

#include <cuctx/detail/model/data.hpp>

#include "../doctor/findings.hpp"
#include "document.hpp"

namespace command {

/// These throw `unreadable`.
cuctx::report read_report(const json_value& saved);
cuctx::machine_info read_machine(const json_value& saved);
audit_details read_audit_details(const json_value& saved);
cuctx::launch_info read_launch(const json_value& saved);
cuctx::call_info read_call(const json_value& saved);

/// `texts` names the strings that only look like an address, a list or NaN.
std::vector<cuctx::named_value> read_values(const json_value& saved,
                                            const std::vector<std::string>& texts = {});
void read_triple(const json_value& saved, std::int64_t (&into)[3]);

}  // namespace command
