// What the site says of the cause. It confirms or drops the guesses that were made from the arguments alone.
#pragma once

#include "../../model/dumped_fault.hpp"
#include "../hints.hpp"
#include "position.hpp"

CUCTX_DETAIL_COLD_BEGIN

class site_rules {
 public:
  site_rules(const evidence& e, const dumped_fault& fault, std::vector<hint>& hints)
      : e_(e), fault_(fault), hints_(hints), address_(fault.any_address()) {}

  void apply() {
    if (fault_.site.exception == "stack-overflow") return overflowed_stack();
    if (!fault_.site.access || fault_.site.access->space == memory_space::unknown) return;
    access_ = *fault_.site.access;
    const std::vector<launch_info>& launches = e_.blame.launches;
    if (launches.size() == 1 && launches[0].kind == launch_kind::kernel &&
        (e_.blame.verdict == verdict::exact || launches[0].kernel == fault_.site.kernel))
      launch_.emplace(e_, launches[0]);
    if (access_.space != memory_space::local) drop({"stack-overflow"});
    drop({"shared-memory-overrun", "out-of-bounds"});
    if (access_.space == memory_space::global) find_pointer();
    if (access_.space != memory_space::global || pointer_ || address_) drop_pointer_guesses();
    if (fault_.site.exception == "misaligned-address") return drop({"misaligned-pointer"}), add(misaligned());
    if (access_.space == memory_space::shared) return add(shared_overrun());
    add(access_.space == memory_space::local ? local_overrun() : global_cause());
  }

 private:
  /// An index that is this little below zero was hardly meant to be just below 2^32.
  static constexpr std::int64_t underrun_bytes = 1 << 24;

  void drop(std::initializer_list<const char*> ids) {
    std::vector<hint> kept;
    for (hint& h : hints_) {
      bool is_named = false;
      for (const char* id : ids) is_named = is_named || h.id == id;
      if (!is_named) kept.push_back(std::move(h));
    }
    hints_.swap(kept);
  }

  /// Those that are about the pointer of this access come back.
  void drop_pointer_guesses() {
    drop({"null-pointer", "freed-pointer", "unmapped-pointer", "host-pointer", "wrong-device",
          "out-of-allocation"});
    const bool may_have_wrapped =
        access_.space == memory_space::global && (!address_ || !pointer_ || offset() < -underrun_bytes);
    if (!may_have_wrapped) drop({"int32-overflow"});
  }

  /// It comes before the guesses of its rank.
  void add(finding found) {
    if (!found) return;
    drop({found->id.c_str()});
    std::vector<hint> ranked{std::move(*found)};
    for (hint& h : hints_) add_hint(ranked, std::move(h));
    hints_.swap(ranked);
  }

  void overflowed_stack() {
    drop_pointer_guesses();
    drop({"int32-overflow", "misaligned-pointer", "shared-memory-overrun", "out-of-bounds"});
    add(likely("stack-overflow",
               words("A thread ran out of stack, whose limit was last seen at {} bytes.", stack_limit_of(e_)),
               stack_advice(e_)));
  }

  bool is_passed_in(const operand& o, const address_origin& origin) const {
    if (origin.value)
      return o.address == *origin.value &&
             (o.address != 0 || (o.argument != nullptr && o.argument->place == origin.place));
    return origin.is_whole && o.argument != nullptr && o.argument->place == origin.place &&
           !o.argument->is_field;
  }

  /// The one pointer among the parameters that went into the address. A launch with no record has its value.
  void find_pointer() {
    int count = 0;
    for (const address_origin& origin : fault_.origins) {
      std::optional<operand> found;
      for (std::size_t i = 0; launch_ && i < launch_->operands.size() && !found; ++i) {
        if (is_passed_in(launch_->operands[i], origin)) found = launch_->operands[i];
      }
      if (!found && origin.value && is_allocation(origin.memory)) {
        unnamed_.value.name =
            words(origin.is_whole ? "parameter {}" : "a pointer in parameter {}", origin.place + 1);
        found = operand{operand::tie::argument, *origin.value, &origin.memory, nullptr, &unnamed_};
      }
      // A field whose value is gone may be another pointer.
      if (!found && !origin.value && !origin.is_whole) ++count;
      if (found && (!pointer_ || pointer_->address != found->address)) pointer_ = found, ++count;
    }
    if (count > 1) pointer_.reset();
  }

  std::int64_t offset() const { return distance_between(pointer_->address, *address_); }

  const char* noun() const { return name_of(access_.kind); }
  const char* subject() const {
    return access_.address ? "The address is" : "In this or a later pass of its loop, the address was";
  }

  finding misaligned() const {
    const std::uint64_t bytes = access_.bytes;
    if (pointer_ && pointer_->address % bytes != 0 &&
        (!address_ || offset() % static_cast<std::int64_t>(bytes) == 0)) {
      return likely(
          "misaligned-pointer",
          words("{} is at {}, {} bytes past a multiple of {}, which this {} needs.",
                operand_phrase(*pointer_), hex(pointer_->address), pointer_->address % bytes, bytes, noun()),
          alignment_advice(bytes));
    }
    const std::string where = !address_
                                  ? words("The address is no multiple of {}", bytes)
                                  : words("{} {}, {} bytes past a multiple of {}", subject(),
                                          pointer_ ? position_phrase(*pointer_, *address_) : hex(*address_),
                                          *address_ % bytes, bytes);
    return likely("misaligned-pointer", words("{}, which this {} needs.", where, noun()),
                  words("Keep each offset, such as a row's length, a multiple of {} bytes, or use narrower "
                        "accesses where it isn't.",
                        bytes));
  }

  finding shared_overrun() const {
    const launch_info* launch = launch_ ? &launch_->launch : nullptr;
    std::string size;
    if (launch != nullptr && launch->attributes) {
      size = words("{} static and {} dynamic bytes", launch->attributes->static_shared, launch->shared_bytes);
    } else if (launch != nullptr) {
      size = words("{} dynamic bytes besides its static ones", launch->shared_bytes);
    } else if (fault_.shared_end >= fault_.shared_start && fault_.shared_end != 0) {
      size = words("at most {} bytes", fault_.shared_end - fault_.shared_start);
    }
    const std::string where = address_ ? words("{} byte {} of the block's shared memory", subject(),
                                               static_cast<std::int32_t>(*address_ - fault_.shared_start))
                                       : words("The {} is outside the block's shared memory", noun());
    const bool has_none = launch != nullptr && launch->shared_bytes == 0 && launch->attributes &&
                          launch->attributes->static_shared == 0;
    return likely(
        "shared-memory-overrun", size.empty() ? where + "." : words("{}, which has {}.", where, size),
        has_none ? "Give the size of the `extern __shared__` array, in bytes, as the launch's third number."
                 : "Check the index at this line against the array's size. The size of an `extern "
                   "__shared__` array is the launch's third number, and counts bytes.");
  }

  finding local_overrun() const {
    return found(has_hint(hints_, "stack-overflow") ? confidence::possible : confidence::likely,
                 "out-of-bounds",
                 words("The {} is outside the thread's local memory, which holds its own arrays.", noun()),
                 "Check the index at this line against the size of the local array.");
  }

  finding global_cause() {
    if (finding unusable = pointer_ ? unusable_pointer() : finding()) return unusable;
    if (!address_) return pointer_ ? overrun_with_no_address() : finding();
    if (finding wrapped = pointer_ ? wrapped_offset() : finding()) return wrapped;
    if (pointer_) return overrun();
    return stray_address();
  }

  /// The pointer itself leads to nothing that the kernel can use.
  finding unusable_pointer() {
    const operand& o = *pointer_;
    if (o.address < null_bytes) {
      return likely("null-pointer",
                    words("{} is {}, and the {} goes through it.", operand_phrase(o),
                          o.address == 0 ? "null" : hex(o.address) + ", an offset from null", noun()),
                    null_advice);
    }
    if (!launch_) return {};
    for (const operand_rule test :
         {host_pointer, freed_pointer, stray_pointer, wrong_device, out_of_allocation}) {
      finding found = test(*launch_, o);
      // A tensor that is larger than its allocation explains only an address within the tensor.
      if (!found || (test == out_of_allocation && address_ && !overrun_phrase(o, *address_).empty()))
        continue;
      // The program may have freed it since the launch, as `cudaFreeAsync` allows. Then only the index is
      // bad.
      const bool is_gone = found->id == "unmapped-pointer";
      if (is_gone && address_ && !fault_.site.has_other_threads && magnitude(offset()) >> 30U != 0) continue;
      if (!is_gone) found->confidence = confidence::likely;
      found->evidence += words(" The {} goes through it.", noun());
      return found;
    }
    return {};
  }

  /// The offset is negative, and would lie inside with 2^32 elements or bytes more.
  finding wrapped_offset() const {
    constexpr std::int64_t range = std::int64_t{1} << 32U;
    for (const std::int64_t unit :
         {element_bytes_of(*pointer_), static_cast<std::int64_t>(access_.bytes), std::int64_t{1}}) {
      if (unit == 0 || offset() >= -underrun_bytes || offset() % unit != 0 || offset() / unit < -range / 2)
        continue;
      const std::int64_t meant = offset() / unit + range;
      if (capped_product(magnitude(meant), magnitude(unit)) >= extent_of(*pointer_).above) continue;
      return likely("int32-overflow",
                    words("{} at offset {} of {}, which is what {} becomes in an `int`.", subject(),
                          offset() / unit, operand_phrase(*pointer_), meant),
                    wide_offset_advice);
    }
    return {};
  }

  static constexpr const char* index_advice =
      "Check the index at this line against that size. If the kernel loads the index, fix the input or the "
      "earlier work that wrote it.";

  finding overrun() const {
    const std::string size = size_phrase(*pointer_);
    const std::string beyond = overrun_phrase(*pointer_, *address_);
    if (!size.empty() && beyond.empty()) return {};
    return likely(
        "out-of-bounds",
        words("{} {}{}", subject(), position_phrase(*pointer_, *address_),
              size.empty() ? ", where nothing is mapped." : words(", and {}. That is {}.", size, beyond)),
        index_advice);
  }

  finding overrun_with_no_address() const {
    if (!is_allocation(*pointer_->memory)) return {};
    const std::string size = size_phrase(*pointer_);
    return likely("out-of-bounds",
                  words("The {} goes through {}, whose memory is there, so its index is out of range{}{}.",
                        noun(), pointer_->name(), size.empty() ? "" : ": ", size),
                  index_advice);
  }

  /// The kernel loaded its pointer, or cuctx couldn't follow it.
  finding stray_address() const {
    const std::uint64_t address = *address_;
    const memory_info& memory = fault_.memory;
    const std::string lead = words("{} {}", subject(), hex(address));
    if (address < null_bytes)
      return likely("null-pointer", lead + ", which is null or an offset from it.", null_advice);
    if (memory.freed) {
      return likely(
          "freed-pointer",
          words("{}, in memory that was freed at {}.", lead, place(memory.freed->file, memory.freed->line)),
          keep_alive_advice);
    }
    if (memory.kind == memory_info::type::host && !memory.reachable)
      return likely("host-pointer", lead + ", in ordinary host memory.", device_copy_advice);
    // An address just past a pointer's memory is probably that pointer's.
    constexpr std::uint64_t nearby = 4U << 20U;
    const operand* nearest = nullptr;
    for (std::size_t i = 0; launch_ && i < launch_->operands.size(); ++i) {
      const operand& o = launch_->operands[i];
      const bool is_near =
          address - o.address < extent_of(o).above + nearby && !overrun_phrase(o, address).empty();
      if (is_near && (nearest == nullptr || o.address > nearest->address)) nearest = &o;
    }
    if (nearest != nullptr) {
      return possible("out-of-bounds",
                      words("{}, which would be {}, and {}.", lead, position_phrase(*nearest, address),
                            size_phrase(*nearest)),
                      index_advice);
    }
    return possible("out-of-bounds", lead + ", where the kernel has no memory.",
                    "Check the index at this line, and the pointer that it is added to.");
  }

  const evidence& e_;
  const dumped_fault& fault_;
  std::vector<hint>& hints_;
  const std::optional<std::uint64_t> address_;
  access_info access_;
  std::optional<suspect_launch> launch_;
  std::optional<operand> pointer_;
  argument_info unnamed_;
};

CUCTX_DETAIL_COLD_END
