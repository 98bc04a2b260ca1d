// The ways in which your program's own memory manager takes part.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK
#include <convguard/core/allocator.hpp>
#endif
