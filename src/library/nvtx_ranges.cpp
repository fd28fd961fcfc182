// Turns NVTX's pushed ranges into scopes. Each user of NVTX calls the function at the end once, in a process
// that has NVTX_INJECTION64_PATH.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <cwchar>
#include <string>
#include <vector>

#include "heap_scope.hpp"

namespace {

using library::heap_scope;

struct open_range {
  nvtxDomainHandle_t domain;
  heap_scope* scope;
};

/// A library may still pop a range after the thread's objects were destroyed.
struct range_stack {
  static constexpr int most = 256;
  open_range ranges[most];
  int depth;
};
thread_local range_stack stack;

int push(nvtxDomainHandle_t domain, const char* name) {
  if (stack.depth < range_stack::most)
    stack.ranges[stack.depth] = {domain, heap_scope::open(name != nullptr ? name : "an NVTX range", "", 0)};
  return stack.depth++;
}

/// Each domain has a stack of its own, so the range need not be the innermost scope.
int pop_in(nvtxDomainHandle_t domain) {
  if (stack.depth > range_stack::most) return --stack.depth;
  int at = stack.depth - 1;
  while (at >= 0 && stack.ranges[at].domain != domain) --at;
  if (at < 0) return -1;
  delete stack.ranges[at].scope;
  for (--stack.depth; at < stack.depth; ++at) stack.ranges[at] = stack.ranges[at + 1];
  return stack.depth;
}

std::string narrowed(const wchar_t* text) {
  std::string ascii;
  for (; text != nullptr && *text != 0; ++text)
    ascii += *text > 0 && *text < 128 ? static_cast<char>(*text) : '?';
  return ascii;
}

/// A domain and a registered string are both their lasting text.
const char* lasting(const char* text) {
  return cuctx::detail::site_with_text(text != nullptr ? text : "")->text();
}
const char* create_domain(const char* name) { return lasting(name); }
const char* create_wide_domain(const wchar_t* name) { return lasting(narrowed(name).c_str()); }
const char* register_text(nvtxDomainHandle_t, const char* text) { return lasting(text); }
const char* register_wide_text(nvtxDomainHandle_t, const wchar_t* text) { return create_wide_domain(text); }

int push_in(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* range) {
  const int type = range != nullptr ? range->messageType : 0;
  if (type == NVTX_MESSAGE_TYPE_UNICODE) return push(domain, narrowed(range->message.unicode).c_str());
  return push(domain, type == NVTX_MESSAGE_TYPE_ASCII || type == NVTX_MESSAGE_TYPE_REGISTERED
                          ? range->message.ascii
                          : nullptr);
}
int push_range(const nvtxEventAttributes_t* range) { return push_in(nullptr, range); }
int push_text(const char* name) { return push(nullptr, name); }
int push_wide_text(const wchar_t* name) { return push(nullptr, narrowed(name).c_str()); }
int pop() { return pop_in(nullptr); }

}  // namespace

extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  if (callbacks == nullptr) return 0;
  const auto hook = [&](NvtxCallbackModule part, unsigned id, auto* function) {
    NvtxFunctionTable table = nullptr;
    unsigned size = 0;
    if (callbacks->GetModuleFunctionTable(part, &table, &size) == 0 || id >= size || table[id] == nullptr)
      return;
    *table[id] = reinterpret_cast<NvtxFunctionPointer>(function);
  };
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePushEx, push_range);
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePushA, push_text);
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePushW, push_wide_text);
  hook(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePop, pop);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangePushEx, push_in);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangePop, pop_in);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainCreateA, create_domain);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainCreateW, create_wide_domain);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRegisterStringA, register_text);
  hook(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRegisterStringW, register_wide_text);
  return 1;
}
