#!/usr/bin/env bash
# Runs a program on two ranks that Open MPI takes for two nodes. Each has a network namespace and a host name of its
# own, and TCP over one virtual cable is all that joins them. Exits with 77 where the system allows no namespaces.
# Usage: run_nodes.sh mpirun PROGRAM [ARGS]
set -euo pipefail
self=$(realpath "$0")

case $1 in
  --agent) # stands in for ssh: --agent HOST COMMAND
    exec nsenter --target "$SECOND_NODE" --net --uts sh -c "${*:3}"
    ;;
  --inside)
    unshare --net --uts sleep 150 &
    export SECOND_NODE=$!
    trap 'kill "$SECOND_NODE"' EXIT
    until [[ $(cat "/proc/$SECOND_NODE/comm") == sleep ]]; do sleep 0.01; done
    ip link add cable type veth peer name cable netns "$SECOND_NODE" || exit 77
    set_up() {
      echo "hostname node$1 && ip link set lo up && ip address add 192.0.2.$1/24 dev cable && ip link set cable up"
    }
    sh -c "$(set_up 1)"
    "$self" --agent second "$(set_up 2)"
    "$(dirname "$self")/run_ranks.sh" "$2" 2 --host 192.0.2.1,192.0.2.2 --mca plm_rsh_agent "$self --agent" \
      --mca oob_tcp_if_include cable --mca btl self,tcp --mca btl_tcp_if_include cable --mca pml ob1 \
      --mca osc pt2pt "${@:3}"
    ;;
  *)
    unshare --map-root-user --net --uts true || exit 77
    exec unshare --map-root-user --net --uts "$self" --inside "$@"
    ;;
esac
