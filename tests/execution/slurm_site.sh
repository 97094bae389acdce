#!/usr/bin/env bash
# Usage: slurm_site.sh COMMAND...
# Runs COMMAND beside a SLURM of one node, which claims 16 cores and 32 GB. Its files go in the current folder.
# It has no authentication and leaves its daemons running, so start it in network and process namespaces of its own.
set -euo pipefail
ip address add 127.0.0.2/8 dev lo  # With 127.0.0.1 alone, SLURM's look-ups take IPv4 to be switched off.
mkdir -p state spool
export SLURM_CONF=$PWD/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=5
CommunicationParameters=NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MessageTimeout=60
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
SlurmctldLogFile=$PWD/slurmctld.log
SlurmdLogFile=$PWD/slurmd.log
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=16 RealMemory=32000
PartitionName=all Nodes=ALL Default=YES State=UP
CONF
slurmctld
slurmd
"$@"
