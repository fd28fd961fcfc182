// The machine's facts as JSON.
#pragma once

#include "../model/fit.hpp"
#include "json_writer.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline std::string known_version(int version) { return version != 0 ? version_phrase(version) : ""; }

inline void write_machine(json_writer& out, const machine_info& m) {
  const driver_info& d = m.driver;
  out.object({{"can_run", truth(m.can_run)}, {"runtime_version", or_null(runtime_phrase(m))}});
  out.flag("rests_on_unread_code", rests_on_unread_code(m));
  out.key("driver").object(
      {{"path", or_null(d.path)}, {"cuda_version", or_null(known_version(d.cuda_version))}});
  out.put({{"release", or_null(d.release)}, {"kernel_release", or_null(d.kernel_release)}});
  out.put({{"status", or_null(d.status_name)}})
      .end_object()
      .put({{"in_container", truth(m.system.in_container)}});
  out.put({{"jetson_linux", or_null(m.system.host_l4t != 0 ? host_l4t_phrase(m.system) : "")}}).array("gpus");
  for (const gpu_info& gpu : m.gpus) {
    const std::string trial = !gpu.trial                       ? ""
                              : gpu.trial->failed_step.empty() ? "passed"
                                                               : gpu.trial->status_name;
    out.object({{"index", gpu.index}, {"name", gpu.name}, {"arch", words("sm_{}", gpu.arch)}});
    out.put({{"total_bytes", gpu.total_bytes}, {"vgpu", truth(is_vgpu(gpu))}, {"trial", or_null(trial)}});
    out.text("failed_step", gpu.trial ? gpu.trial->failed_step : "").end_object();
  }
  out.end_array().array("binaries");
  for (const binary_info& b : m.binaries) {
    out.object({{"path", b.path}, {"error", or_null(b.error)}, {"is_dependency", truth(b.is_dependency)}});
    out.put({{"cuda_version", or_null(known_version(b.cuda_version))}});
    out.flag("may_be_later", b.minor_unknown);
    if (!b.not_understood.empty()) out.strings("not_wholly_understood", b.not_understood);
    out.strings("sass", target_names(b, code_target::type::sass));
    out.strings("ptx", target_names(b, code_target::type::ptx));
    out.strings("lto", target_names(b, code_target::type::lto));
    out.put({{"modules", fit_of(m, b, 0).all()}, {"code_cut", truth(b.code_cut)}}).end_object();
  }
  out.end_array().array("libraries");
  for (const library_info& library : m.libraries) {
    out.object({{"name", library.name}, {"path", or_null(library.path)}, {"needed_by", library.needed_by}});
    out.strings("installed", library.installed).end_object();
  }
  out.end_array().array("toolkits");
  for (const toolkit_info& toolkit : m.toolkits) {
    out.object({{"source", toolkit.source}, {"path", toolkit.path}});
    out.put({{"cuda_version", or_null(known_version(toolkit.cuda_version))}}).end_object();
  }
  out.end_array().key("variables").object();
  for (const variable_info& v : m.variables) out.key(v.name).value(v.value);
  out.end_object().end_object();
}

CUCTX_DETAIL_COLD_END
