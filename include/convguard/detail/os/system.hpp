// The operating system: os/interface.hpp describes the calls, and this picks their implementation.
#pragma once

#include <convguard/detail/os/interface.hpp>
#include <convguard/detail/os/linux.hpp>
#include <convguard/detail/os/linux_host.hpp>
#include <convguard/detail/os/linux_loader.hpp>
#include <convguard/detail/os/windows.hpp>
