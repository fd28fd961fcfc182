// Each public header begins with this and ends with leave.hpp. In between, the program's macros that have the
// names of functions and template parameters are hidden, and CUCTX_DETAIL_NESTED is defined.
#if !defined(CUCTX_DETAIL_NESTED)
#pragma push_macro("min")
#undef min
#pragma push_macro("max")
#undef max
#pragma push_macro("B")
#undef B
#pragma push_macro("C")
#undef C
#pragma push_macro("F")
#undef F
#pragma push_macro("N")
#undef N
#pragma push_macro("P")
#undef P
#pragma push_macro("R")
#undef R
#pragma push_macro("S")
#undef S
#pragma push_macro("T")
#undef T
#pragma push_macro("U")
#undef U
#pragma push_macro("V")
#undef V
#endif
#pragma push_macro("CUCTX_DETAIL_NESTED")
#define CUCTX_DETAIL_NESTED
