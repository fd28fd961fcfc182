// Why a file can't load, and what to do.
#pragma once

#include <cuctx/report.hpp>
#include <functional>

#include "loader/process_image.hpp"

namespace command {

struct load_problem {
  enum class cause : std::uint8_t {
    missing_library,
    broken_library,
    shadowed,  ///< It loads without an entry of LD_LIBRARY_PATH or LD_PRELOAD.
    other_abi,
    other_version,  ///< Of `library`.
    unknown_symbol,
  };

  cause why = cause::unknown_symbol;
  load_failure failure;
  std::string library;  ///< The one at fault, if that is known.
  std::string facts;
  std::string fix;
  bool library_has_new_abi = false;

  cuctx::hint as_hint(cuctx::confidence level) const;
};

/// Loads the same files under other settings.
using loading = std::function<process_image(const loader_settings&)>;

/// Explains the most telling of `failures`, which are some of the image's, and at least one.
load_problem explain(const process_image& image, const std::vector<load_failure>& failures,
                     const loading& again);

/// A missing library, with the versions and copies of it that are installed.
cuctx::library_info describe_missing(const load_failure& failure);

/// How to take an entry out of its variable.
std::string how_to_drop(const setting_entry& setting);

/// Without the detours of a run path.
std::string plain_path(const std::string& path);

}  // namespace command
