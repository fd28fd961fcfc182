// Records a launch's arguments while it converts them to the kernel's parameters.
#pragma once

#include "call.hpp"
#include "items.hpp"

CUCTX_DETAIL_BEGIN

/// A framework's tensor is checked even under CUCTX_DISABLE: the launch would otherwise misread it silently.
template <class Given>
constexpr bool may_be_vouched = is_adapted<Given> || is_named<Given> || std::is_same_v<Given, tensor>;

/// As with `<<<>>>`, a reference travels as the address that it is bound to.
template <class Parameter>
using sent_as =
    std::conditional_t<std::is_reference_v<Parameter>, std::remove_reference_t<Parameter>*, Parameter>;

/// A reference is bound by the caller of `pass`, so that a temporary lasts until the launch.
template <class Parameter, class Given>
using bound_as = std::conditional_t<std::is_reference_v<Parameter> && std::is_convertible_v<Given, Parameter>,
                                    Parameter, Given&&>;

class argument_writer {
 public:
  explicit argument_writer(bool enabled) : out_(written_.items, enabled ? sizeof written_.items : 0) {}

  /// Records `given` and converts it to the parameter's type.
  template <class Parameter, class Given>
  CUCTX_DETAIL_INLINE sent_as<Parameter> pass(std::string_view name, Given&& given) {
    using plain = std::remove_cv_t<std::remove_reference_t<Given>>;
    if constexpr (std::is_reference_v<Parameter>) {
      static_assert(std::is_convertible_v<Given, Parameter>,
                    "a CUCTX_LAUNCH argument doesn't bind to its reference parameter");
      // The object may be on the device, so it is never read.
      return pass<sent_as<Parameter>>(name, __builtin_addressof(given));
    } else if constexpr (is_named<plain>) {
      return pass<Parameter>(given.name, given.value);
    } else if constexpr (std::is_pointer_v<Parameter> && is_adapted<plain>) {
      return pass<Parameter>(name, tensor_traits<plain>::describe(name, given));
    } else if constexpr (std::is_same_v<plain, tensor>) {
      static_assert(std::is_pointer_v<Parameter>,
                    "a cuctx::tensor can only be passed to a pointer parameter");
      write_parameter<Parameter>(out_);
      tensor_access::write(out_, given);
      vouch(tensor_access::head(given), parameter_of<Parameter>());
      void* data = const_cast<void*>(tensor_access::head(given).data);
      return static_cast<Parameter>(data);
    } else if constexpr (std::is_arithmetic_v<Parameter> && std::is_arithmetic_v<plain>) {
      write_parameter<Parameter>(out_, sizeof(plain));
      out_.put(name, number_of(given));
      return static_cast<Parameter>(given);
    } else {
      static_assert(
          std::is_convertible_v<Given, Parameter>,
          "a CUCTX_LAUNCH argument doesn't convert to its parameter (for a null pointer, pass nullptr)");
      Parameter converted = static_cast<Given&&>(given);
      write_parameter<Parameter>(out_);
      write_data<true>(out_, name, converted);
      return converted;
    }
  }

  argument_bytes finish() {
    written_.head = {section::arguments, static_cast<std::uint16_t>(sizeof(section_head) + out_.size()),
                     out_.cut()};
    seen_.has_cut_declaration = (out_.declarations() & some_cut) != 0;
    return seen_;
  }

 private:
  /// Keeps the common case off the cold path: every framework tensor has its parameter's dtype, on one GPU.
  CUCTX_DETAIL_INLINE void vouch(const tensor_head& given, parameter_head parameter) {
    if ((given.flags & tensor_head::from_framework) == 0) return;
    if (!may_be_read_as(given.type, parameter.element)) {
      seen_.has_wrong_dtype = true;
      seen_.framework_device = argument_bytes::doubtful;
    }
    if (given.device == -1 && given.data != nullptr) seen_.has_host_tensor = true;
    if (given.data == nullptr && given.device >= 0) return;
    const bool agrees =
        seen_.framework_device == argument_bytes::none || seen_.framework_device == given.device;
    seen_.framework_device = agrees ? given.device : argument_bytes::doubtful;
  }

  struct {
    section_head head;
    char items[max_argument_bytes];
  } written_;
  wire_writer out_;
  argument_bytes seen_{&written_.head, argument_bytes::none, false, false, false};
};

/// Takes whatever stands in the place of a launch's kernel or shape, so that a static_assert can speak.
struct anything {
  template <class T>
  anything(const T&) {}
  anything(std::initializer_list<anything>) {}
};

/// No parameter can take a template or an overloaded name. Compilers then print this type, as the advice.
struct kernel_with_its_template_arguments_or_else_use_CUCTX_CHECK_with_chevrons : anything {
  using anything::anything;
};

template <class... Given>
void explain_launch_syntax() {
  static_assert(
      sizeof...(Given) + 1 == 0,
      "write CUCTX_LAUNCH(kernel, {grid, block[, shared_bytes[, stream]]}, arguments...): the braces "
      "are needed, and each size is an integer or a dim3 (cast a double, such as ceil's)");
}

template <std::size_t Count>
struct argument_addresses {
  const void* of[Count + 1];
};

template <class T>
const void* address_of(const T& temporary) {
  return __builtin_addressof(temporary);
}

template <std::size_t Count>
void launch_converted(call& current, const void* function, const launch_shape& shape, stream_type stream,
                      argument_writer& written, argument_addresses<Count> addresses) {
  current.launch({launch_kind::kernel, stream, function, shape, written.finish()},
                 const_cast<void**>(addresses.of));
}

CUCTX_DETAIL_END
