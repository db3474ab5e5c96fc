// The ranks of a test job. Every rank runs every test, so tests use EXPECT: after ASSERT the others would hang.
#pragma once

#include <mpi.h>

#include <functional>
#include <source_location>

namespace pmembb::test {

int Rank(MPI_Comm comm = MPI_COMM_WORLD);
int Ranks(MPI_Comm comm = MPI_COMM_WORLD);

// In a job on two nodes, the last rank is not on the node of rank 0.
inline int LastRank() { return Ranks() - 1; }
inline int NextRank() { return (Rank() + 1) % Ranks(); }

void Barrier();

// Collective: one rank acts, between two barriers.
void OnRank(int rank, const std::function<void()>& action);

// Collective: the ranks act one after another, between barriers.
void InRankOrder(const std::function<void()>& action);

int Sum(int value);

int ErrorClass(int code);

// Fails the test unless an MPI call succeeded.
void Ok(int code, std::source_location where = std::source_location::current());

int Count(const MPI_Status& status, MPI_Datatype type);

}  // namespace pmembb::test
