// The library, compiled once for all that links convguard::compiled.
#define CONVGUARD_IMPLEMENTATION
#include <convguard/convguard.hpp>
