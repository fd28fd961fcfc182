#include "native_store.hpp"

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <new>

namespace library {
namespace {

// A page costs nothing until it is written. Nothing here has a destructor or a lock, so neither the end of
// the process nor a fork can catch it at a bad time.
alignas(8) char memory[16 << 20];
std::atomic<std::size_t> used{0};

constexpr int bucket_bits = 14;
std::atomic<const native_path*> paths[1 << bucket_bits];
std::atomic<const native_binary*> binaries[256];

char* take(std::size_t bytes) {
  bytes = (bytes + 7) / 8 * 8;
  std::size_t start = used.load();
  do {
    if (bytes > sizeof memory - start) return nullptr;
  } while (!used.compare_exchange_weak(start, start + bytes));
  return memory + start;
}

bool same(const native_binary& one, const native_binary& other) {
  return one.path == other.path && one.build_id == other.build_id && one.stamp == other.stamp;
}

bool same(const native_path& one, const native_path& other) {
  return one.cut == other.cut &&
         std::equal(one.calls, one.calls + one.count, other.calls, other.calls + other.count,
                    [](native_call left, native_call right) {
                      return left.binary == right.binary && left.offset == right.offset;
                    });
}

native_binary* copy_of(const native_binary& binary) {
  char* room = take(sizeof binary + binary.build_id.size() + binary.path.size());
  if (room == nullptr) return nullptr;
  char* build_id = room + sizeof binary;
  char* path = std::copy(binary.build_id.begin(), binary.build_id.end(), build_id);
  std::copy(binary.path.begin(), binary.path.end(), path);
  return new (room) native_binary{
      {path, binary.path.size()}, {build_id, binary.build_id.size()}, binary.stamp, binary.first_seen};
}

native_path* copy_of(const native_path& path) {
  char* room = take(sizeof path + path.count * sizeof(native_call));
  if (room == nullptr) return nullptr;
  auto* calls = reinterpret_cast<native_call*>(room + sizeof path);
  std::uninitialized_copy_n(path.calls, path.count, calls);
  return new (room) native_path{calls, path.count, path.cut};
}

template <class Item>
const Item* find_or_add(std::atomic<const Item*>& bucket, const Item& wanted) {
  Item* copy = nullptr;
  const Item* first = bucket.load();
  do {
    for (const Item* item = first; item != nullptr; item = item->next)
      if (same(*item, wanted)) return item;
    if (copy == nullptr) copy = copy_of(wanted);
    if (copy == nullptr) return nullptr;
    copy->next = first;
  } while (!bucket.compare_exchange_strong(first, copy));
  return copy;
}

}  // namespace

const native_binary* lasting_copy(const native_binary& binary) noexcept {
  return find_or_add(binaries[std::hash<std::string_view>()(binary.path) % std::size(binaries)], binary);
}

const native_path* lasting_copy(const native_path& path) noexcept {
  std::uint64_t digest = 0;
  for (std::size_t at = 0; at < path.count; ++at)
    digest = native_digest(digest + reinterpret_cast<std::uintptr_t>(path.calls[at].binary),
                           path.calls[at].offset);
  return find_or_add(paths[digest >> (64 - bucket_bits)], path);
}

bool is_cut(const native_path& path) noexcept { return path.cut; }

}  // namespace library
