// The machine's facts as JSON.
#pragma once

#include "../model/fit.hpp"
#include "json_writer.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline void write_text(json_writer& out, const char* key, const std::string& text) {
  text.empty() ? out.key(key).null() : out.key(key).string(text);
}

inline void write_version(json_writer& out, const char* key, int version) {
  write_text(out, key, version != 0 ? version_phrase(version) : "");
}

inline void write_gpu(json_writer& out, const gpu_info& gpu) {
  out.open('{');
  out.key("index").integer(gpu.index);
  out.key("name").string(gpu.name);
  out.key("arch").string(words("sm_{}", gpu.arch));
  out.key("total_bytes").natural(gpu.total_bytes);
  out.key("vgpu").boolean(is_vgpu(gpu));
  write_text(out, "trial",
             !gpu.trial                       ? ""
             : gpu.trial->failed_step.empty() ? "passed"
                                              : gpu.trial->status_name);
  out.close('}');
}

inline void write_binary(json_writer& out, const binary_info& binary) {
  out.open('{');
  out.key("path").string(binary.path);
  write_text(out, "error", binary.error);
  out.key("is_dependency").boolean(binary.is_dependency);
  write_version(out, "cuda_version", binary.cuda_version);
  out.key("sass").strings(target_names(binary, code_target::type::sass));
  out.key("ptx").strings(target_names(binary, code_target::type::ptx));
  out.key("lto").strings(target_names(binary, code_target::type::lto));
  out.key("modules").integer(fit_of({}, binary, 0).all());
  out.key("code_cut").boolean(binary.code_cut);
  out.close('}');
}

inline void write_machine(json_writer& out, const machine_info& m) {
  out.open('{');
  out.key("can_run").boolean(m.can_run);
  write_version(out, "runtime_version", m.runtime_version);
  out.key("driver").open('{');
  write_text(out, "path", m.driver.path);
  write_version(out, "cuda_version", m.driver.cuda_version);
  write_text(out, "release", m.driver.release);
  write_text(out, "kernel_release", m.driver.kernel_release);
  write_text(out, "status", m.driver.status_name);
  out.close('}');
  out.key("in_container").boolean(m.system.in_container);
  write_text(out, "jetson_linux", m.system.host_l4t != 0 ? words("R{}", m.system.host_l4t) : "");
  out.key("gpus").open('[');
  for (const gpu_info& gpu : m.gpus) write_gpu(out, gpu);
  out.close(']');
  out.key("binaries").open('[');
  for (const binary_info& binary : m.binaries) write_binary(out, binary);
  out.close(']');
  out.key("libraries").open('[');
  for (const library_info& library : m.libraries) {
    out.open('{');
    out.key("name").string(library.name);
    write_text(out, "path", library.path);
    out.key("needed_by").string(library.needed_by);
    out.key("installed").strings(library.installed);
    out.close('}');
  }
  out.close(']');
  out.key("toolkits").open('[');
  for (const toolkit_info& toolkit : m.toolkits) {
    out.open('{');
    out.key("source").string(toolkit.source);
    out.key("path").string(toolkit.path);
    write_version(out, "cuda_version", toolkit.cuda_version);
    out.close('}');
  }
  out.close(']');
  out.key("variables").open('{');
  for (const variable_info& v : m.variables) out.key(v.name).string(v.value);
  out.close('}');
  out.close('}');
}

CUCTX_DETAIL_COLD_END
