#include "counts.hpp"

#include "interned.hpp"
#include "owners.hpp"
#include "shown_frames.hpp"

using namespace cuctx::detail;
using namespace library;

namespace {

interned<launch_count> launch_counts;

std::atomic<const launch_count*>& bucket_of(const known_kernel* kernel) {
  static std::atomic<const launch_count*> buckets[1021];
  return buckets[pointer_index::key_of(kernel) % 1021];
}

/// The program's native frames as text. Empty unless they have lines.
std::string own_lines(const launch_count& count) {
  cuctx::launch_info scratch;
  if (count.of.native != nullptr)
    add_native_frames(native_frames(*count.of.native, is_own_binary), true, scratch);
  std::string lines;
  for (const cuctx::frame_info& f : scratch.stack) lines += words("{}:{}\n", f.file, f.line);
  return lines;
}

}  // namespace

launch_count* library::count_of(const launch_count::key& key, std::uint64_t digest) {
  return launch_counts.find_or_add(
      mixed(digest, pointer_index::key_of(key.native)),
      [&](const launch_count& known) { return std::memcmp(&known.of, &key, sizeof key) == 0; },
      [&](launch_count& added) {
        added.of = key;
        added.first = this_history().clock;
        return std::size_t{0};
      });
}

std::uint64_t library::count_launch(launch_count& count) {
  const std::uint64_t occurrence = ++count.launches;
  while (occurrence == 1 && !bucket_of(count.of.kernel).compare_exchange_weak(count.next_of_kernel, &count)) {
  }
  count.last.store(this_history().clock, std::memory_order_relaxed);
  return occurrence;
}

std::vector<const launch_count*> library::counts_beside(const launch_count& own) {
  std::vector<const launch_count*> found;
  for (const launch_count* other = bucket_of(own.of.kernel); other != nullptr;
       other = other->next_of_kernel) {
    if (other != &own && other->of.kernel == own.of.kernel && other->of.where == own.of.where)
      found.push_back(other);
  }
  return found;
}

std::uint64_t library::with_copies(const launch_count& own, std::uint64_t occurrence, moment order,
                                   bool (*is_same_path)(const python_path*, const python_path*)) {
  for (const launch_count* other : counts_beside(own)) {
    if (other->first >= order || other->of.backward_caller != own.of.backward_caller ||
        !is_same_path(other->of.python, own.of.python))
      continue;
    const std::string lines = own_lines(own);
    if ((lines.empty() && own.of.python == nullptr) || own_lines(*other) != lines) continue;
    if (other->last >= order) return 0;
    occurrence += other->launches;
  }
  return occurrence;
}
