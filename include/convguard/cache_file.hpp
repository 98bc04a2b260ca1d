// Choices that outlive the process: `options.cache = cache_file(path)`. See docs/tuning.md.
#pragma once

#include <convguard/core/config.hpp>
#if CONVGUARD_DETAIL_LANGUAGE_OK

#include <memory>
#include <string>

#include <convguard/options.hpp>

namespace convguard {

/// For `options.cache`. Any number of contexts, threads and processes may share the file, which is made when
/// there is something to store. Trouble with it is a warning to the observer, and never stops a convolution.
/// A relative path counts from the folder that is current now. Throws `usage_error` for an empty path.
std::shared_ptr<choice_store> cache_file(const std::string& path);

}  // namespace convguard

#if CONVGUARD_DETAIL_DEFINITIONS
#include <convguard/detail/api/cache_file.hpp>
#endif
#endif
