#pragma once

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

// Numbers that the headers of RHEL 8 or 9 lack. They are the same on x86-64 and aarch64. A kernel that does not know
// one of these kinds of advice refuses it, which costs only speed.

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif
#ifndef SYS_openat2
#define SYS_openat2 437
#endif
#ifndef XFS_SUPER_MAGIC
#define XFS_SUPER_MAGIC 0x58465342
#endif
