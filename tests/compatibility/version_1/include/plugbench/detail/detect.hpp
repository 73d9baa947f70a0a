// Finds the optional members of a plugin's classes.
#pragma once

#include <type_traits>

namespace pb::detail {

template <template <class> class Member, class T, class = void>
inline constexpr bool has = false;
template <template <class> class Member, class T>
inline constexpr bool has<Member, T, std::void_t<Member<T>>> = true;

template <class T>
using ReportMember = decltype(&T::report);
template <class T>
using VerifyMember = decltype(&T::verify);
template <class T>
using FlagsMember = decltype(T::flags);

template <class T>
constexpr unsigned long long flags_of() {
  if constexpr (has<FlagsMember, T>) {
    return T::flags;
  } else {
    return 0;
  }
}

}  // namespace pb::detail
