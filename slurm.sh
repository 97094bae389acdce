#!/usr/bin/env bash
# Runs `mcm run ARGUMENTS` on a Ray that lives inside the allocation. With mcm's environment active:
#     sbatch --nodes 4 --cpus-per-task 16 --gpus-per-node 2 --time 4:00:00 slurm.sh paper --out results
#SBATCH --job-name=mcm
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail

# A port, a token and a folder of its own keep this Ray apart from any other on the same nodes.
free_port() { python -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])'; }
export HEAD_PORT=$(free_port) CLIENT_PORT=$(free_port)  # With ray[default], a head also serves clients.
export HEAD_HOST=$(hostname)
export HEAD=$HEAD_HOST:$HEAD_PORT
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_TMPDIR=/tmp/mcm-$SLURM_JOB_ID-${SLURM_RESTART_COUNT:-0}
export RAY_USAGE_STATS_ENABLED=0 RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0

await_head() {
    for _ in $(seq 300); do
        if (: <"/dev/tcp/$HEAD_HOST/$HEAD_PORT") 2>/dev/null; then
            return
        fi
        sleep 1
    done
    echo "Ray's head did not start at $HEAD." >&2
    return 1
}

start_node() {
    local role memory object_store
    mkdir -m 700 "$RAY_TMPDIR" || exit
    trap 'rm -rf "$RAY_TMPDIR"' EXIT
    trap 'exit 0' TERM  # Ray gets it too, and ends first.
    echo "$SLURM_STEP_ID" >"$RAY_TMPDIR/step"
    read -r memory object_store < <(
        python -c 'from sweeps.execution.ray.connection import node_memory; print(*node_memory())'
    ) || exit
    if ((SLURM_PROCID == 0)); then
        role=(--head --port="$HEAD_PORT" --ray-client-server-port="$CLIENT_PORT"
            --include-dashboard=false --disable-usage-stats)
    else
        await_head || exit
        role=(--address="$HEAD")
    fi
    # Ray would count the machine's cores and memory, not the job's. Port 0 is any free one.
    ray start --block "${role[@]}" --num-cpus="$SLURM_CPUS_ON_NODE" \
        --memory="$memory" --object-store-memory="$object_store" \
        --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 >/dev/null
}

# Only this job's own step is signalled: `ray stop` would end other jobs' Rays. Its number need not be 0
# after a requeue.
stop_nodes() {
    if [[ -f $RAY_TMPDIR/step ]]; then
        scancel --signal=TERM "$SLURM_JOB_ID.$(<"$RAY_TMPDIR/step")" || true
    else
        kill "$nodes" 2>/dev/null || true
    fi
    wait
    trap - EXIT
}

export -f await_head start_node
# Ray gets all that the job holds on each node, which with --exclusive is more than --cpus-per-task.
srun --job-name=ray --whole --cpu-bind=none bash -c start_node &
nodes=$!
trap stop_nodes EXIT
await_head

mcm run "$@" --address "$HEAD" &
driver=$!
# Shortly before the time limit: store what is finished, and queue up again to resume.
trap 'kill -TERM $driver; wait $driver || { stop_nodes; scontrol requeue "$SLURM_JOB_ID"; }' USR1
trap 'kill -TERM $driver 2>/dev/null; wait $driver' TERM
wait $driver
