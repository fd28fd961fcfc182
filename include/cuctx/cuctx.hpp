// cuctx: CUDA errors that explain themselves. This is the one header that a program includes.
#pragma once
#include "detail/base/enter.hpp"

#include "audit.hpp"
#include "check.hpp"
#include "config.hpp"
#include "describe.hpp"
#include "device_assert.hpp"
#include "error.hpp"
#include "format.hpp"
#include "handler.hpp"
#include "launch.hpp"
#include "scope.hpp"
#include "state.hpp"
#include "synchronize.hpp"

#include "detail/entry/definitions.hpp"
