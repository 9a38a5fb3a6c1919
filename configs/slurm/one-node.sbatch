#!/bin/bash
# A sweep on one node, under a private Ray or, with `--address none`, without one. See docs/cluster.md.
# With raysweep on the PATH:  sbatch --gpus=1 one-node.sbatch --space full --data DATA --out RESULTS
#SBATCH --job-name=raysweep
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
umask 077
most_restarts=50
if ((${SLURM_MEM_PER_NODE:-0})); then # Ray would size its store by the whole node's memory
  export RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES=$((SLURM_MEM_PER_NODE * 300000))
fi

# With no GPU of its own, the job must not find another job's.
export CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES:-} RAY_ADDRESS=local

# Ray's sockets need a short path, so the job's scratch folder is reached through a link.
scratch=$(mktemp -d "${SLURM_TMPDIR:-${TMPDIR:-/tmp}}/raysweep.XXXXXX")
short=$(mktemp -d /tmp/rsXXXXXX)
tidy() {
  trap '' TERM USR1 EXIT # a requeue signals all of the job's processes
  rm -rf "$scratch" "$short"
}
trap tidy EXIT
ln -s "$scratch" "$short/s"
export RAY_TMPDIR=$short/s

raysweep tune "$@" &
sweep=$! out_of_time=
trap 'out_of_time=yes; kill -TERM $sweep' USR1
trap 'kill -TERM $sweep' TERM # on pre-emption, Slurm itself requeues the job
set +e
until wait $sweep; status=$?; ! kill -0 $sweep 2>/dev/null; do :; done # a signal ends a wait early

tidy
if [[ $out_of_time && $status != 0 && ${SLURM_RESTART_COUNT:-0} -lt $most_restarts ]]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
