#!/usr/bin/env bash
# Runs `mcm run ARGUMENTS` on a Ray that lives inside the allocation. With mcm's environment active:
#     sbatch --nodes 4 --cpus-per-task 16 --gpus-per-node 2 --time 4:00:00 slurm.sh paper --out results
#SBATCH --job-name=mcm
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail

# A port, a token and a folder of its own keep this Ray apart from any other on the same nodes.
export HEAD_PORT=$(python -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])')
export HEAD=$(hostname):$HEAD_PORT
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_TMPDIR=/tmp/mcm-$SLURM_JOB_ID-${SLURM_RESTART_COUNT:-0}
export RAY_USAGE_STATS_ENABLED=0 RAY_worker_niceness=0 RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0

await_head() {
    for _ in $(seq 120); do (: <"/dev/tcp/${HEAD/:/\/}") 2>/dev/null && return || sleep 1; done
    echo "Ray's head did not start at $HEAD." >&2 && return 1
}

start_node() {
    local role=(--head --port="$HEAD_PORT" --include-dashboard=false --disable-usage-stats)
    ((SLURM_PROCID == 0)) || { await_head && role=(--address="$HEAD"); }
    mkdir -m 700 "$RAY_TMPDIR" || exit
    trap 'rm -rf "$RAY_TMPDIR"' EXIT
    trap 'exit 0' TERM  # Ray gets it too, and ends first.
    # Ray would count the machine's cores, not the job's. Port 0 is any free one.
    ray start --block "${role[@]}" --num-cpus="$SLURM_CPUS_ON_NODE" \
        --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 >/dev/null
}

export -f await_head start_node
srun --job-name=ray --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" bash -c start_node &
# Only this job's own step is signalled. `ray stop` would end other jobs' Rays.
trap 'scancel --signal=TERM "$SLURM_JOB_ID.0" 2>/dev/null; wait' EXIT
await_head

mcm run "$@" --address "$HEAD" &
driver=$!
# Shortly before the time limit: store what is finished, and queue up again to resume.
trap 'kill -TERM $driver; wait $driver || scontrol requeue "$SLURM_JOB_ID"' USR1
trap 'kill -TERM $driver 2>/dev/null; wait $driver' TERM
wait $driver
