#include "python_places.hpp"

#include <cstring>
#include <functional>

#include "python_lines.hpp"
#include "python_store.hpp"

namespace library {
namespace {

struct known_place {
  python_place place;
  const python_name* file;
  const python_name* function;
  python_position position;
};

/// One copy serves all equal code objects, so that code which is compiled again and again takes no more
/// memory.
struct known_table {
  std::string_view bytes;
  /// The address and the version of the last code object that was found to have all these bytes.
  mutable std::atomic<std::uint64_t> owner;
};

/// All that a place was worked out from. It holds for any code object that agrees with it.
struct known_call {
  int instruction;
  int first_line;
  python_string file;
  python_string function;
  const known_table* table;
  std::size_t table_bytes;
  const python_place* place;
};

lasting_set<known_place> places;
lasting_set<known_table> tables;
lasting_set<known_call> calls;

/// Guesses by the address of a code object and an instruction. Each is checked, so any may be overwritten.
using guess_group = std::atomic<const known_call*>[4];
constexpr std::size_t group_count = 8192;
guess_group guesses[group_count];
std::atomic<std::size_t> evictions{0};

std::uint64_t hash_of(const void* address) { return mixed(0, reinterpret_cast<std::uintptr_t>(address)); }
std::uint64_t mixed_with(std::uint64_t hash, int value) { return mixed(hash, static_cast<unsigned>(value)); }

/// Versions begin anew when a program restarts Python, so they never replace the comparison. They only
/// shorten it for the long tables of generated code.
bool has_table(const python_source& source, const known_call& call) {
  constexpr std::size_t always_compared = 1024;
  const known_table& table = *call.table;
  if (source.line_table.size() != table.bytes.size()) return false;
  std::size_t start = 0;
  if (call.table_bytes > always_compared && source.version != 0) {
    const std::uint64_t owner = mixed(mixed(0, source.address), source.version);
    if (table.owner.load(std::memory_order_relaxed) != owner) {
      if (source.line_table != table.bytes) return false;
      table.owner.store(owner, std::memory_order_relaxed);
    }
    start = call.table_bytes - always_compared;
  }
  return std::memcmp(source.line_table.data() + start, table.bytes.data() + start,
                     call.table_bytes - start) == 0;
}

bool agrees(const known_call& call, const python_source& source, int instruction) {
  return call.instruction == instruction && call.first_line == source.first_line &&
         call.function == source.function && call.file == source.file && has_table(source, call);
}

const known_place* intern_place(const python_source& source, const python_position& position) {
  const python_name* const file = intern_python_name(source.file);
  const python_name* const function = intern_python_name(source.function);
  if (file == nullptr || function == nullptr) return nullptr;
  std::uint64_t hash = mixed(hash_of(file), hash_of(function));
  for (const int part : {position.line, position.column, position.instruction}) hash = mixed_with(hash, part);
  return places.intern(
      hash, 0,
      [&](const known_place& known) {
        return known.file == file && known.function == function && known.position == position;
      },
      [&](known_place& known, char*) {
        const std::string_view name = function->utf8.substr(function->utf8.rfind('.') + 1);
        const python_place place{file->utf8,       function->utf8,
                                 position.line,    position.column,
                                 file->first_seen, name == "forward" || name == "_wrapped_call_impl"};
        known = {place, file, function, position};
      });
}

const known_table* intern_table(std::string_view bytes) {
  return tables.intern(
      std::hash<std::string_view>{}(bytes), bytes.size(),
      [&](const known_table& table) { return table.bytes == bytes; },
      [&](known_table& table, char* extra) { table.bytes = {extra, bytes.copy(extra, bytes.size())}; });
}

const known_call* intern_call(const known_call& call) {
  return calls.intern(
      mixed_with(mixed(hash_of(call.place), hash_of(call.table)), call.instruction), 0,
      [&](const known_call& other) {
        return other.place == call.place && other.table == call.table &&
               other.instruction == call.instruction && other.first_line == call.first_line;
      },
      [&](known_call& other, char*) { other = call; });
}

void add_guess(guess_group& group, const known_call* call) {
  std::size_t index = 0;
  while (index < std::size(group) && group[index].load(std::memory_order_relaxed) != nullptr) ++index;
  // At random, or two calls that take turns could evict each other for ever.
  if (index == std::size(group)) index = mixed(0, evictions.fetch_add(1)) % std::size(group);
  group[index].store(call, std::memory_order_release);
}

[[gnu::noinline]] const python_place* work_out_place(int minor, const python_source& source, int instruction,
                                                     guess_group& group) {
  const python_table_entry entry =
      find_python_position(minor, source.line_table, source.first_line, instruction);
  const known_place* const known = intern_place(source, entry.position);
  if (known == nullptr) return nullptr;
  // With no room for a guess the place is still right, only slow to find.
  if (const known_table* const table = intern_table(source.line_table)) {
    const known_call* const call =
        intern_call({instruction, source.first_line, known->file->original, known->function->original, table,
                     entry.table_bytes, &known->place});
    if (call != nullptr) add_guess(group, call);
  }
  return &known->place;
}

}  // namespace

const python_place* find_python_place(int minor, const python_source& source, int instruction) noexcept {
  guess_group& group = guesses[mixed_with(source.address << 16, instruction) >> 32 & (group_count - 1)];
  for (const std::atomic<const known_call*>& guess : group) {
    const known_call* const call = guess.load(std::memory_order_acquire);
    if (call != nullptr && agrees(*call, source, instruction)) return call->place;
  }
  return work_out_place(minor, source, instruction, group);
}

}  // namespace library
