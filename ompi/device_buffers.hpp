#pragma once

#include "mpiio/handle.hpp"

// Tells the buffers that the host may touch from those that a device must copy. Thread-safe.
namespace pmembb::device_buffers {

// Null if the process has none. It never changes once a file is open.
inline Accelerator* accelerator = nullptr;

// For each open, before its file is used.
void start();

// Gives an access the accelerator if it needs it. Only for a process that has one.
void recognise(Handle::Access& access);

}  // namespace pmembb::device_buffers
