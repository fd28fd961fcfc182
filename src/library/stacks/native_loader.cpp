#include "native_loader.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <unwind.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>

#ifndef DLFO_EH_SEGMENT_TYPE
// What is built with a glibc before 2.35, as a manylinux wheel is, may run with a later one. This is the
// layout on x86-64 and AArch64.
struct dl_find_object {
  unsigned long long dlfo_flags;
  void* dlfo_map_start;
  void* dlfo_map_end;
  link_map* dlfo_link_map;
  unsigned long long others[8];
};
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::weak, gnu::visibility("default")]] int _dl_find_object(void*, dl_find_object*);
#endif

namespace library {
namespace {

/// Those that were met since the last unload, after which any address may belong to another library.
struct recent_binaries {
  static constexpr std::size_t most = 256;
  std::mutex lock;
  std::uint64_t unloads = 0;
  std::size_t added = 0;
  loaded_binary items[most];
};
recent_binaries recent;
[[maybe_unused]] const int renewed_in_child =
    pthread_atfork(nullptr, nullptr, [] { new (&recent) recent_binaries; });

struct search {
  std::uintptr_t address;
  loaded_binary found{};
  std::string_view build_id{};
  const char* name = "";
};

int look_in(dl_phdr_info* object, std::size_t, void* data) {
  auto& wanted = *static_cast<search*>(data);
  const auto* segments_end = object->dlpi_phdr + object->dlpi_phnum;
  loaded_binary range{UINTPTR_MAX, 0, object->dlpi_addr};
  for (const auto* segment = object->dlpi_phdr; segment != segments_end; ++segment) {
    if (segment->p_type != PT_LOAD) continue;
    range.begin = std::min(range.begin, range.bias + segment->p_vaddr);
    range.end = std::max(range.end, range.bias + segment->p_vaddr + segment->p_memsz);
  }
  if (!range.holds(wanted.address)) return 0;
  wanted.found = range;
  wanted.name = object->dlpi_name;
  wanted.found.name_digest = std::hash<std::string_view>()(wanted.name);
  for (const auto* notes = object->dlpi_phdr; notes != segments_end && wanted.build_id.empty(); ++notes) {
    // A program that edits binaries may leave notes outside of what is loaded.
    const auto loads_them = [&](const ElfW(Phdr) & segment) {
      return segment.p_type == PT_LOAD && segment.p_vaddr <= notes->p_vaddr &&
             notes->p_vaddr + notes->p_filesz <= segment.p_vaddr + segment.p_filesz;
    };
    if (notes->p_type == PT_NOTE && std::any_of(object->dlpi_phdr, segments_end, loads_them))
      wanted.build_id =
          build_id_in({reinterpret_cast<const char*>(range.bias + notes->p_vaddr), notes->p_filesz}, *notes);
  }
  return 1;
}

/// The kernel's name for a mapped file. The loader's may be relative to a folder that the process has left,
/// and doesn't tell whether the file is still the one that was loaded.
class mapped_name {
 public:
  explicit mapped_name(std::uintptr_t address) {
    std::FILE* maps = std::fopen("/proc/self/maps", "re");
    if (maps == nullptr) return;
    for (std::size_t room = 0; getline(&line_, &room, maps) > 0;) {
      char* rest = nullptr;
      if (address < std::strtoull(line_, &rest, 16)) break;
      if (address >= std::strtoull(rest + 1, &rest, 16)) continue;
      rest[std::strcspn(rest, "\n")] = '\0';
      path = rest + std::strcspn(rest, "/");
      break;
    }
    std::fclose(maps);
    constexpr std::string_view mark = " (deleted)";
    deleted = path.size() > mark.size() && path.substr(path.size() - mark.size()) == mark;
    if (deleted) path.remove_suffix(mark.size());
  }
  ~mapped_name() { std::free(line_); }
  mapped_name(const mapped_name&) = delete;
  mapped_name& operator=(const mapped_name&) = delete;

  std::string_view path;  ///< Empty if unknown. A zero follows it unless the file is deleted.
  bool deleted = false;

 private:
  char* line_ = nullptr;
};

const native_binary* identify(const search& object) {
  // To be cancelled at one of the reads would end the process, since the callers can't throw.
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  const mapped_name mapped(object.found.begin);
  native_binary binary{mapped.path, object.build_id, {}, std::time(nullptr)};
  if (mapped.path.empty())
    binary.path = object.name;
  else if (binary.build_id.empty() && !mapped.deleted)
    binary.stamp = stamp_of(mapped.path.data());  // NOLINT(bugprone-suspicious-stringview-data-usage)
  pthread_setcancelstate(cancel_state, nullptr);
  return lasting_copy(binary);
}

bool unwinder_imports(std::string_view function) {
  Dl_info place{};
  void* unwinder = nullptr;
  if (dladdr1(reinterpret_cast<void*>(_Unwind_GetCFA), &place, &unwinder, RTLD_DL_LINKMAP) == 0) return false;
  const char* names = nullptr;
  std::size_t size = 0;
  for (const auto* entry = static_cast<link_map*>(unwinder)->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) names = reinterpret_cast<const char*>(entry->d_un.d_ptr);
    if (entry->d_tag == DT_STRSZ) size = entry->d_un.d_val;
  }
  return names > place.dli_fbase && std::string_view(names, size).find(function) != std::string_view::npos;
}

bool find_without_lock(search& wanted) {
  dl_find_object object{};
  if (_dl_find_object(reinterpret_cast<void*>(wanted.address), &object) != 0) return false;
  constexpr std::size_t smallest_page = 4096;
  const auto* start = static_cast<const char*>(object.dlfo_map_start);
  const auto* header = reinterpret_cast<const ElfW(Ehdr)*>(start);
  if (std::memcmp(start, ELFMAG, SELFMAG) != 0 ||
      header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) > smallest_page)
    return false;
  dl_phdr_info listed{};
  listed.dlpi_addr = object.dlfo_link_map->l_addr;
  listed.dlpi_name = object.dlfo_link_map->l_name;
  listed.dlpi_phdr = reinterpret_cast<const ElfW(Phdr)*>(start + header->e_phoff);
  listed.dlpi_phnum = header->e_phnum;
  return look_in(&listed, sizeof listed, &wanted) != 0;
}

}  // namespace

const bool unwinds_without_lock = unwinder_imports("_dl_find_object");

loaded_binary binary_without_lock_at(std::uintptr_t address) noexcept {
  search object{address};
  if (!find_without_lock(object)) return {};
  loaded_binary& found = object.found;
  {
    const std::lock_guard held(recent.lock);
    for (std::size_t at = 0; at < std::min(recent.added, recent_binaries::most); ++at) {
      const loaded_binary& known = recent.items[at];
      if (known.begin == found.begin && known.end == found.end && known.name_digest == found.name_digest &&
          known.binary != nullptr && known.binary->build_id == object.build_id)
        return known;
    }
  }
  found.binary = identify(object);
  const std::lock_guard held(recent.lock);
  return recent.items[recent.added++ % recent_binaries::most] = found;
}

loader_counts count_loads() noexcept {
  loader_counts counts;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void* data) {
        *static_cast<loader_counts*>(data) = {object->dlpi_adds, object->dlpi_subs};
        return 1;
      },
      &counts);
  return counts;
}

loaded_binary binary_at(std::uintptr_t address, loader_counts now) noexcept {
  {
    const std::lock_guard held(recent.lock);
    if (recent.unloads == now.unloads)
      for (std::size_t at = 0; at < std::min(recent.added, recent_binaries::most); ++at)
        if (recent.items[at].holds(address)) return recent.items[at];
  }
  search object{address};
  if (dl_iterate_phdr(look_in, &object) == 0) return {};
  object.found.binary = identify(object);

  const std::lock_guard held(recent.lock);
  if (recent.unloads != now.unloads) recent.added = 0;
  recent.unloads = now.unloads;
  return recent.items[recent.added++ % recent_binaries::most] = object.found;
}

}  // namespace library
