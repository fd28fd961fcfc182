// Uses NVTX as libraries do, and prints the open scopes after each step. It runs with libcuctx.so injected.
#include <cuctx/cuctx.h>
#include <nvtx3/nvToolsExt.h>
#if __has_include(<nvtx3/nvToolsExtPayload.h>)
#include <nvtx3/nvToolsExtPayload.h>
#endif

#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

void show() {
  cuctx_report* state = cuctx_current_state();
  std::printf("%s\n\f", cuctx_report_json(state));
  cuctx_report_free(state);
}

void expect(int level, int expected) {
  if (level == expected) return;
  std::printf("the level is %d, not %d\n", level, expected);
  std::exit(1);
}

int push(nvtxDomainHandle_t domain, const char* name) {
  nvtxEventAttributes_t range{};
  range.version = NVTX_VERSION;
  range.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  range.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  range.message.registered = nvtxDomainRegisterStringA(domain, name);
  return nvtxDomainRangePushEx(domain, &range);
}

void payloads([[maybe_unused]] nvtxDomainHandle_t domain) {
#if defined(NVTX_EXT_PAYLOAD_MODULEID)
  const int rank = 0;
  const nvtxPayloadData_t payload{NVTX_TYPE_PAYLOAD_SCHEMA_RAW, sizeof rank, &rank};
  nvtxRangePushA("step");
  push(domain, "ncclCommInitRankConfig");
  show();
  expect(nvtxRangePopPayload(domain, &payload, 1), 0);
  show();
  expect(nvtxRangePushPayload(nullptr, &payload, 1), 1);
  expect(nvtxRangePop(), 1);
  expect(nvtxDomainIsEnabled(domain) != 0, 1);
  show();
#endif
}

void levels(nvtxDomainHandle_t domain) {
  expect(nvtxRangePushA("outer"), 0);
  expect(push(domain, "library"), 0);
  expect(nvtxRangePushA("inner"), 1);
  expect(nvtxDomainRangePop(domain), 0);
  expect(nvtxDomainRangePop(domain), -1);
  show();
  expect(nvtxDomainRangePop(nullptr), 1);
  expect(nvtxRangePop(), 0);
  show();
}

void overflow(nvtxDomainHandle_t domain) {
  constexpr int depth = 300;
  push(domain, "library");
  for (int level = 0; level < depth; ++level) expect(nvtxRangePushA(std::to_string(level).c_str()), level);
  nvtxDomainHandle_t late = nvtxDomainCreateA("late");
  push(late, "no room");
  expect(nvtxDomainRangePop(domain), 0);
  expect(nvtxRangePushA("in the freed place"), depth);
  nvtxDomainRangePop(late);
  for (int level = depth; level > 1; --level) expect(nvtxRangePop(), level);
  show();
}

}  // namespace

int main(int, char** arguments) {
  const std::string name = arguments[1];
  (name == "payloads" ? payloads : name == "levels" ? levels : overflow)(nvtxDomainCreateA("NCCL"));
}
