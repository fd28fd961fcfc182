// Turns NVTX's pushed ranges into scopes. Each user of NVTX calls the functions at the end, in a process that
// has NVTX_INJECTION64_PATH.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include <algorithm>
#include <cstdint>
#include <new>
#include <string>
#include <utility>

#include "heap_scope.hpp"

namespace {

using library::heap_scope;

struct open_range {
  nvtxDomainHandle_t domain;
  heap_scope* scope;
  int level;   // Among the ranges of its domain.
  int unkept;  // The ranges of its domain that were pushed inside it and had no room.
};

/// A library may still pop a range after the thread's objects were destroyed, which is before its keys are.
/// The ranges are on the heap, because this comes out of the stack of every thread.
struct range_stack {
  static constexpr int most = 256;
  open_range* ranges;
  int count;
};
thread_local range_stack stack;

pthread_key_t thread_end;
const bool has_key =
    pthread_key_create(&thread_end, [](void*) { delete[] std::exchange(stack, {}).ranges; }) == 0;

bool has_room() {
  if (stack.ranges == nullptr && has_key && pthread_setspecific(thread_end, &stack) == 0)
    stack.ranges = new (std::nothrow) open_range[range_stack::most];
  return stack.ranges != nullptr && stack.count < range_stack::most;
}

/// Each domain has a stack of its own, so this need not be the innermost scope.
open_range* innermost_in(nvtxDomainHandle_t domain) {
  for (int at = stack.count; at-- > 0;) {
    if (stack.ranges[at].domain == domain) return &stack.ranges[at];
  }
  return nullptr;
}

int push(nvtxDomainHandle_t domain, const char* name) {
  open_range* outer = innermost_in(domain);
  const int level = outer != nullptr ? outer->level + outer->unkept + 1 : 0;
  if (has_room()) {
    stack.ranges[stack.count++] = {domain, heap_scope::open(name != nullptr ? name : "an NVTX range", "", 0),
                                   level, 0};
  } else if (outer != nullptr) {
    ++outer->unkept;
  } else {
    return -1;
  }
  return level;
}

int pop_in(nvtxDomainHandle_t domain) {
  open_range* range = innermost_in(domain);
  if (range == nullptr) return -1;
  if (range->unkept > 0) return range->level + range->unkept--;
  const int level = range->level;
  delete range->scope;
  std::copy(range + 1, stack.ranges + stack.count--, range);
  return level;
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
int push_payload(nvtxDomainHandle_t domain, const void*, std::size_t) { return push(domain, nullptr); }
int pop_payload(nvtxDomainHandle_t domain, const void*, std::size_t) { return pop_in(domain); }

/// The start of what an extension of NVTX tells about itself. Libraries bring their own NVTX, so they use
/// extensions that the toolkit may have no header for.
struct extension {
  struct segment {
    std::size_t id;
    std::size_t slot_count;
    std::intptr_t* slots;
  };

  std::uint16_t nvtx_version;
  std::uint16_t bytes;
  std::uint16_t id;
  std::uint16_t version;  // The high byte changes with the meaning of the slots.
  std::size_t segment_count;
  segment* segments;
};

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

/// The payload extension has a push and a pop of its own, and NCCL ends plain ranges with that pop.
extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtxExtension(const void* description) {
  constexpr int payloads = 2;
  constexpr std::size_t push_slot = 3;
  constexpr std::size_t pop_slot = 4;
  const auto& given = *static_cast<const extension*>(description);
  if (given.id == payloads && given.version >> 8U == 1 && given.segment_count > 0 &&
      given.segments->slot_count > pop_slot) {
    given.segments->slots[push_slot] = reinterpret_cast<std::intptr_t>(push_payload);
    given.segments->slots[pop_slot] = reinterpret_cast<std::intptr_t>(pop_payload);
  }
  return 1;
}
