// A public header that needs definitions ends with this. They come after the outermost one, when all that
// they define has been declared. nvcc's device pass never needs them.
#include "../base/leave.hpp"

#if !defined(CUCTX_DETAIL_NESTED) && !defined(__CUDA_ARCH__)
#if defined(CUCTX_IMPLEMENTATION) || !defined(CUCTX_SEPARATE) || defined(CUCTX_FALLBACK)
#include "../../implementation.hpp"
#elif defined(CUCTX_DUMP) && !defined(CUCTX_DISABLE)
#include "dump/at_start.hpp"
#endif
#endif
