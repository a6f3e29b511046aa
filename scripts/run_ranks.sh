#!/usr/bin/env bash
# Starts ranks on this machine with Open MPI, over shared memory and loopback only, for two minutes at most.
# Usage: run_ranks.sh mpirun|oshrun RANKS PROGRAM [ARGS]
set -euo pipefail
export OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo UCX_TLS=sm,self
# There may be more ranks than cores, and other work beside them.
export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
export OMPI_MCA_mpi_yield_when_idle=${OMPI_MCA_mpi_yield_when_idle:-1}
# With Open MPI 4.1's memory hooks, OpenSHMEM programs crash at exit.
export OMPI_MCA_memory=^patcher
# hwloc would otherwise start the OpenCL drivers and look for displays.
export HWLOC_COMPONENTS=-opencl,-gl
if ((EUID == 0)); then export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1; fi
# Launchers that share a session folder race to create and remove it.
OMPI_MCA_orte_tmpdir_base=$(mktemp -d)
export OMPI_MCA_orte_tmpdir_base
trap 'rm -rf "$OMPI_MCA_orte_tmpdir_base"' EXIT
"$1" --timeout 120 -n "${@:2}"
