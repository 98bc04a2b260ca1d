// Everything that can be said about a context.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK
#include <convguard/core/options.hpp>
#endif
