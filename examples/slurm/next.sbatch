#!/bin/bash
# Runs any program on the file of an earlier job, once that file is whole. It may run on any node.
#   sbatch --dependency=afterany:JOB next.sbatch FILE COMMAND...
#SBATCH --nodes=1
#SBATCH --time=00:30:00

pmembb check --wait "$1" || exit
exec pmembb exec "${@:2}"
