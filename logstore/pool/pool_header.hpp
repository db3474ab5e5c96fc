#pragma once

#include <optional>
#include <string>

#include "logstore/pool/format.hpp"
#include "logstore/pool/medium.hpp"
#include "logstore/pool/pool_file.hpp"

// Recognising and creating pools. The caller holds the pool's lock.
namespace pmembb {

// The geometry of the pool on `medium`, or nothing if it may be formatted. Throws if it holds anything else.
std::optional<Geometry> read_header(const Medium& medium, PoolFile& file);

// Brings a sound header to this release's format, and clears the optional features that this release would not keep up.
// That needs the pool to itself, and throws unless it is `alone`. A crash leaves a header that can be migrated again.
void migrate(Medium& medium, const Geometry& geometry, const std::string& path, bool alone);

// Whether formatting began and never ended.
bool is_unfinished(const PoolFile& file);

// A crash leaves an unfinished pool, which the next user formats again.
void format(Medium& medium, const Geometry& geometry, PoolFile& file);

// Erases everything. What is left, even after a crash, is an unfinished pool.
void wipe(Medium& medium, PoolFile& file);

}  // namespace pmembb
