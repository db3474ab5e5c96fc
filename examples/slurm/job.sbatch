#!/bin/bash
# Runs a program whose checkpoints stay in the nodes' logs, and drains them when it ends, fails or runs out of time.
# If the job is cancelled or requeued, that is left to the site's epilog.
#   sbatch job.sbatch ./program ARGUMENT...
#SBATCH --nodes=2
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@300

# In the background, because the shell runs a trap only between commands.
mpiexec --mca io pmembb --mca io_pmembb_drain keep "$@" &
program=$!

# Slurm sends USR1 five minutes before the time limit. Raise that above the time that a full pool takes to drain.
trap 'kill $program; wait $program' USR1
wait $program
status=$?
trap '' USR1

mpiexec --map-by ppr:1:node pmembb drain || exit
exit $status
