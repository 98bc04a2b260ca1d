// The one file that compiles the library for separate_main.cpp.
// CMakeLists.txt says what may change here.
#define CONVGUARD_IMPLEMENTATION
#include <convguard/convguard.hpp>
