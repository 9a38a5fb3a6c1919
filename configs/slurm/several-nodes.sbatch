#!/bin/bash
# A sweep on several nodes, under a Ray of the job's own that needs a token. See docs/cluster.md.
# With raysweep on the PATH:  sbatch --gpus-per-node=1 several-nodes.sbatch --space full --data DATA --out RESULTS
# `ray symmetric-run` is not used, since it ends with `ray stop`, which kills this user's other jobs on the node.
#SBATCH --job-name=raysweep
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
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

address_of() { # as Slurm reaches it, unless /etc/hosts makes that loopback. Ray would route to a public address
  { getent ahostsv4 "$(scontrol show node "$1" | grep -oP 'NodeAddr=\K\S+')" || true; hostname -I; } |
    awk '$1 !~ /^127\./ && !found++ { print $1 }'
}

enter_node() {
  # Ray's sockets need a short path, the same on every node, so the job's scratch folder is reached through a link.
  scratch=$(mktemp -d "${SLURM_TMPDIR:-${TMPDIR:-/tmp}}/raysweep.XXXXXX")
  mkdir "$SHORT" || exit # or someone else has made it
  trap leave_node EXIT
  ln -s "$scratch" "$SHORT/s"
  # With no GPU of its own, the job must not find another job's.
  export RAY_TMPDIR=$SHORT/s CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES:-}
  # Without this file in its HOME, Ray asks the cloud providers' metadata addresses where it is running.
  echo '{}' >"$scratch/ray_bootstrap_config.yaml"
  env HOME="$scratch" PYTHONUSERBASE="${PYTHONUSERBASE:-$HOME/.local}" \
    AWS_CONFIG_FILE="${AWS_CONFIG_FILE:-$HOME/.aws/config}" \
    AWS_SHARED_CREDENTIALS_FILE="${AWS_SHARED_CREDENTIALS_FILE:-$HOME/.aws/credentials}" \
    ray start --block --disable-usage-stats --node-ip-address="$(address_of "$SLURMD_NODENAME")" \
    --num-cpus="$SLURM_CPUS_ON_NODE" --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 \
    "$@" >"$scratch/ray.log" 2>&1 &
  ray=$!
}

leave_node() {
  trap '' TERM USR1 EXIT
  kill -TERM ${ray:-} 2>/dev/null || true
  timeout 5 tail --pid="${ray:-0}" -f /dev/null || true # Slurm kills what is left, and allows only so long
  rm -rf "$scratch" "$SHORT"
}

work() {
  trap exit TERM
  enter_node --address="$RAY_ADDRESS"
  wait $ray || { echo "Ray has ended on $SLURMD_NODENAME:"; tail "$scratch/ray.log"; }
}

port=$((20000 + SLURM_JOB_ID % 10000))
RAY_ADDRESS=$(address_of "$SLURMD_NODENAME"):$port
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
SHORT=$(mktemp -u /tmp/rsXXXXXX)
export RAY_ADDRESS RAY_AUTH_TOKEN SHORT RAY_AUTH_MODE=token RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
export -f address_of enter_node leave_node work

trap 'exit 143' TERM
enter_node --head --port=$port --include-dashboard=false --temp-dir="$SHORT/s/ray"
set +e
until grep -qs 'Ray runtime started' "$scratch/ray.log"; do
  kill -0 $ray 2>/dev/null || { cat "$scratch/ray.log"; exit 1; }
  sleep 1
done

# The sweep starts at once, and takes up each node as it joins.
if ((others = SLURM_JOB_NUM_NODES - 1)); then
  srun --export=ALL --nodes=$others --ntasks=$others --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    --exclude="$SLURMD_NODENAME" bash -c work &
fi
raysweep tune --address "$RAY_ADDRESS" "$@" &
sweep=$! out_of_time=
trap 'out_of_time=yes; kill -TERM $sweep' USR1
# On pre-emption Slurm itself requeues the job. It also ends Ray, which the sweep would wait for until it was killed.
trap 'echo "Stopped by Slurm. Finished work is kept: the same job carries on."; kill -KILL $sweep; exit 143' TERM
until wait $sweep; status=$?; ! kill -0 $sweep 2>/dev/null; do :; done # a signal ends a wait early

scancel --signal=TERM "$SLURM_JOB_ID" # reaches the other nodes' step, and not this script
leave_node
if [[ $out_of_time && $status != 0 && ${SLURM_RESTART_COUNT:-0} -lt $most_restarts ]]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
