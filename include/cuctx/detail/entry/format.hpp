// Defines what format.hpp declares.
#pragma once

#include "../../format.hpp"
#include "../base/escape.hpp"
#include "../collect/items.hpp"
#include "../model/operands.hpp"

CUCTX_DETAIL_COLD_BEGIN

CUCTX_DETAIL_DEFINE std::string text_of(const report& r) { return r.text(); }

CUCTX_DETAIL_DEFINE std::string text_of(const hint& h) {
  return printable(
      words("[{}] {}: {}{}{}", name_of(h.confidence), h.id, h.evidence, h.fix.empty() ? "" : " ", h.fix));
}

CUCTX_DETAIL_DEFINE std::string text_of(const tensor_info& described) {
  const int device = described.device;
  return printable(tensor_phrase(described)) + (device >= 0                      ? words(" cuda:{}", device)
                                                : device == tensor_info::on_host ? " cpu"
                                                                                 : "");
}

CUCTX_DETAIL_DEFINE std::string text_of(const tensor& described) {
  char buffer[max_scope_bytes];
  wire_writer out(buffer, sizeof buffer);
  tensor_access::write(out, described);
  wire_reader in({buffer, out.size()});
  tensor_info read;
  in.read<item>();
  read.name = in.text();
  read_tensor(in, read);
  return text_of(read);
}

CUCTX_DETAIL_COLD_END
