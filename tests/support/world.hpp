// The ranks of a test job. Every rank runs every test, so tests use EXPECT: after ASSERT the others would hang.
#pragma once

#include <mpi.h>

#include <functional>
#include <source_location>

namespace pmembb::test {

int my_rank(MPI_Comm comm = MPI_COMM_WORLD);
int rank_count(MPI_Comm comm = MPI_COMM_WORLD);

// In a job on two nodes, the last rank is not on the node of rank 0.
inline int last_rank() { return rank_count() - 1; }
inline int next_rank() { return (my_rank() + 1) % rank_count(); }

void barrier();

// A test is taken to hang two minutes after it began, or last called this.
void renew_patience();

// Collective: one rank acts, between two barriers.
void on_rank(int rank, const std::function<void()>& action);

// Collective: the ranks act one after another, between barriers.
void in_rank_order(const std::function<void()>& action);

int sum_over_ranks(int value);

int class_of(int code);

// Fails the test unless an MPI call succeeded.
void ok(int code, std::source_location where = std::source_location::current());

int count_in(const MPI_Status& status, MPI_Datatype type);

}  // namespace pmembb::test
