// The public plain data, without the definitions that its headers would bring.
#pragma once
#include "../base/enter.hpp"

#include "../../error.hpp"
#include "../../evidence.hpp"

#include "../base/leave.hpp"
#include "../base/strings.hpp"
