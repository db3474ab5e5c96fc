// Orders the steps of an episode with nothing but barriers and plain messages.
#pragma once

#include <mpi.h>

#include <string>
#include <vector>

#include "tests/model/dice.hpp"

namespace pmembb::test {

class Baton {
 public:
  // Collective. Rank 0 holds the baton at first.
  explicit Baton(Dice& dice);
  Baton(const Baton&) = delete;
  ~Baton();

  // Called by every rank. On each of `next`, returns only after all present holders have called it; other ranks may
  // run ahead. Returns how it was done, in words.
  std::string pass_to(const std::vector<int>& next);

 private:
  std::string by_message(int from, int to);

  Dice& dice_;
  std::vector<int> holders_ = {0};
  MPI_Comm reversed_ = MPI_COMM_NULL;  // so that a rank in a message is not always a rank of the world
  int tag_ = 0;
};

}  // namespace pmembb::test
