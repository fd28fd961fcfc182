// Guesses from a launch's numbers at memory that is too small for it. They come after a fault, and only where
// no argument is plainly bad.
#pragma once

#include "rule.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// An integer argument, or the product of two or three.
struct named_count {
  std::uint64_t value = 0;
  std::string name;
};

/// The first count for which `fits(value)` holds, with the fewest factors; its value is 0 if there is none.
template <class Fits>
named_count find_count(const launch_info& launch, Fits fits) {
  constexpr std::size_t most = 16;
  const named_value* factors[most];
  std::size_t count = 0;
  for (const argument_info& argument : launch.arguments) {
    if (is_integer(argument.value) && argument.value.integer() > 1 && count < most)
      factors[count++] = &argument.value;
  }
  for (int used = 1; used <= 3; ++used) {
    for (std::uint32_t set = (1U << used) - 1; set < 1U << count;) {
      named_count product{1, {}};
      for (std::size_t i = 0; i < count; ++i)
        product.value = capped_product(product.value, (set >> i & 1U) != 0 ? factors[i]->bits : 1);
      if (fits(product.value)) {
        for (std::size_t i = 0; i < count; ++i) {
          if ((set >> i & 1U) != 0) product.name += (product.name.empty() ? "" : " * ") + factors[i]->name;
        }
        return product;
      }
      // The next set with as many members.
      const std::uint32_t raised = set + (set & (0 - set));
      set = raised | (set ^ raised) >> (2 + __builtin_ctz(set));
    }
  }
  return {};
}

inline named_count count_equal_to(const launch_info& launch, std::uint64_t wanted) {
  return find_count(launch, [&](std::uint64_t value) { return value == wanted; });
}

/// The GPU maps memory in pages of 2 MiB, so a shorter overrun is no fault.
inline bool leaves_pages(const memory_info& memory, std::uint64_t end) {
  constexpr std::uint64_t page = std::uint64_t{2} << 20;
  return end > (memory.base + memory.bytes + page - 1) / page * page;
}

/// The elements from a raw pointer to the end of its allocation; 0 if that isn't known.
inline std::uint64_t room_of(const operand& o) {
  if (o.tensor != nullptr || o.argument->parameter.bytes == 0 || !is_allocation(*o.memory) ||
      !holds(*o.memory, o.address))
    return 0;
  return (o.memory->base + o.memory->bytes - o.address) / o.argument->parameter.bytes;
}

/// Then the kernel may take its offsets from data, and any size may be right.
inline bool may_have_indices(const suspect_launch& s, const operand& beside) {
  for (const operand& o : s.operands) {
    if (o.address != beside.address && o.argument != nullptr && is_integer(o.argument->parameter.element) &&
        o.argument->parameter.bytes > 1)
      return true;
  }
  return false;
}

inline std::uint64_t threads_along(const launch_info& launch, int axis) {
  return capped_product(magnitude(launch.grid[axis]), magnitude(launch.block[axis]));
}

/// Whether the grid is the least that has a thread for each.
inline bool covers(const launch_info& launch, int axis, std::uint64_t count) {
  return threads_along(launch, axis) - count < magnitude(launch.block[axis]);
}

inline finding short_allocation(const suspect_launch& s) {
  finding weak;
  for (const operand& o : s.operands) {
    const std::uint64_t room = room_of(o);
    const std::uint64_t unit = room != 0 ? o.argument->parameter.bytes : 0;
    if (room == 0 || count_equal_to(s.launch, room).value != 0 || room == magnitude(s.launch.grid[0]))
      continue;
    const auto overruns = [&](std::uint64_t count) {
      return leaves_pages(*o.memory, o.address + capped_product(count, unit));
    };
    const std::string subject =
        words("{} has room for {} elements of {} bytes", operand_phrase(o), room, unit);
    named_count count = count_equal_to(s.launch, o.memory->bytes);
    if (count.value == 0 && threads_along(s.launch, 0) == o.memory->bytes)
      count = {o.memory->bytes, "the number of threads"};
    if (count.value != 0 && o.address == o.memory->base && overruns(count.value)) {
      // The count may be meant in bytes, or match by chance.
      bool is_doubtful = covers(s.launch, 0, room) || contains(lower_case(count.name), "byte");
      for (const argument_info& side : s.launch.arguments)
        is_doubtful = is_doubtful ||
                      (is_integer(side.value) && capped_product(side.value.bits, side.value.bits) == room);
      finding h =
          found(is_doubtful ? confidence::possible : confidence::likely, "out-of-allocation",
                words("{}: its allocation has {} bytes, which is {}, as if it was sized in elements where "
                      "bytes were meant.",
                      subject, count.value, count.name),
                words("Allocate {} bytes: multiply the count by `sizeof` the element.", count.value * unit));
      if (!is_doubtful) return h;
      weak = std::move(h);
      continue;
    }
    count = find_count(s.launch,
                       [&](std::uint64_t value) { return overruns(value) && covers(s.launch, 0, value); });
    const bool is_covered = count.value != 0;
    for (const operand& other : s.operands) {
      if (count.value == 0 && overruns(room_of(other))) count = count_equal_to(s.launch, room_of(other));
    }
    if (count.value == 0 && s.operands.size() == 1) count = find_count(s.launch, overruns);
    // One that is far smaller is a table or a result.
    if (count.value == 0 || count.value / 64 > room) continue;
    // There may be one for each group of elements.
    const bool is_strong =
        is_covered && !may_have_indices(s, o) && (count.value % room != 0 || count.value / room < 8);
    finding h = found(is_strong ? confidence::likely : confidence::possible, "out-of-allocation",
                      words("{}, in an allocation of {} bytes, and {} is {}.", subject, o.memory->bytes,
                            count.name, count.value),
                      words("If the kernel uses that many, allocate {} bytes. A workspace must be sized for "
                            "the largest input.",
                            o.address - o.memory->base + count.value * unit));
    if (is_strong) return h;
    if (!weak) weak = std::move(h);
  }
  return weak;
}

// Most kernels do test their index. Only one that isn't told the number of rows can't.
inline finding unguarded_tail(const suspect_launch& s) {
  for (int axis = 0; axis < 3; ++axis) {
    const std::uint64_t threads = threads_along(s.launch, axis);
    const auto has_tail = [&](std::uint64_t count) {
      return count != threads && count != 0 && covers(s.launch, axis, count);
    };
    const std::uint64_t given = find_count(s.launch, has_tail).value;
    std::vector<std::string> names;
    std::uint64_t rows = 0;
    const operand* overrun = nullptr;
    for (const operand& o : s.operands) {
      const bool has_shape = o.tensor != nullptr && !o.tensor->shape.empty() && o.argument != nullptr;
      const std::uint64_t own = has_shape ? magnitude(o.tensor->shape[0])
                                : given != 0 && room_of(o) % given == 0 && room_of(o) != 0 ? given
                                                                                           : 0;
      if (!has_tail(own) || (rows != 0 && own != rows) || !is_allocation(*o.memory)) continue;
      rows = own;
      add_once(names, o.name());
      const std::uint64_t bytes =
          has_shape ? reach_of(*o.tensor).above : room_of(o) * o.argument->parameter.bytes;
      if (leaves_pages(*o.memory, o.address + capped_product(bytes / rows, threads))) overrun = &o;
    }
    if (overrun == nullptr) continue;
    std::string last;
    last.swap(names.back());
    names.pop_back();
    return found(given == 0 && !may_have_indices(s, *overrun) ? confidence::likely : confidence::possible,
                 "out-of-bounds",
                 words("The launch's {} threads along {} pass the {} rows of {}{}. Unless the kernel stops "
                       "the last {}, they leave the memory of {}.",
                       threads, std::string(1, "xyz"[axis]), rows, joined(names),
                       names.empty() ? last : " and " + last, threads - rows, overrun->name()),
                 "Guard the tail: return from each thread whose index is past the last row.");
  }
  return {};
}

inline finding short_shared(const suspect_launch& s) {
  const launch_info& launch = s.launch;
  if (!launch.attributes || !launch.attributes->uses_dynamic_shared) return {};
  const char* fix = "Give the size of the `extern __shared__` array, in bytes, as the launch's third number.";
  if (launch.shared_bytes == 0) {
    return likely("shared-memory-overrun",
                  words("{} uses dynamic shared memory, but was launched with 0 bytes of it.", launch.kernel),
                  fix);
  }
  const named_count count = count_equal_to(launch, magnitude(launch.shared_bytes));
  if (count.value == 0 && launch.shared_bytes != launch.block[0] * launch.block[1] * launch.block[2])
    return {};
  return possible(
      "shared-memory-overrun",
      words("The launch has {} bytes of dynamic shared memory, which is {}: that may count elements.",
            launch.shared_bytes, count.value != 0 ? count.name : "the size of its block"),
      fix);
}

CUCTX_DETAIL_COLD_END
