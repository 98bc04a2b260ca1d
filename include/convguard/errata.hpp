// Engines that are known to be wrong, and when.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK
#include <convguard/core/errata.hpp>
#endif
