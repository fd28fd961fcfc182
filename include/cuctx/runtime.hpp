// CUDA's runtime, or HIP's.
#pragma once

#include "config.hpp"
