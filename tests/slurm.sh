#!/usr/bin/env bash
# Run a command beside a private one-node Slurm that listens on loopback only. Needs root.
#   tests/slurm.sh COMMAND...
set -euo pipefail
# The daemons bind the address of the host's name. If that is not loopback, they get a name that is.
if ! getent ahostsv4 "$(hostname)" | grep -q '^127\.0\.0\.1 '; then
    exec unshare --uts sh -c 'hostname localhost && exec "$@"' - "$0" "$@"
fi
home=$(mktemp -d)
chmod 755 "$home"
read -r controller node < <(python3 -c '
import socket
servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(server.getsockname()[1] for server in servers))')
export SLURM_CONF=$home/slurm.conf

cat >"$SLURM_CONF" <<CONF
ClusterName=gpsim
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$controller
SlurmdPort=$node
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$home/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
StateSaveLocation=$home
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=16 RealMemory=64000
PartitionName=normal Nodes=node Default=YES
CONF

stop() {
    scancel --user=root 2>/dev/null || true
    for _ in $(seq 50); do [ -z "$(squeue --noheader 2>/dev/null)" ] || sleep 0.2; done
    kill $(jobs -p) 2>/dev/null || true
    wait
    rm -rf "$home"
}
trap stop EXIT

(umask 077 && head -c 128 /dev/urandom >"$home/munge.key")
munged --foreground --force --key-file="$home/munge.key" --socket="$home/munge.socket" \
    --pid-file="$home/munge.pid" --seed-file="$home/munge.seed" 2>"$home/munge.log" &
for _ in $(seq 50); do [ -S "$home/munge.socket" ] || sleep 0.1; done
slurmctld -D >"$home/slurmctld.log" 2>&1 &
slurmd -D -N node >"$home/slurmd.log" 2>&1 &
for _ in $(seq 100); do
    if [ "$(sinfo --noheader --format=%T 2>/dev/null)" = idle ]; then
        "$@"
        exit
    fi
    sleep 0.2
done
echo "Slurm did not start:" >&2
tail "$home"/*.log >&2
exit 1
