#!/bin/bash
# A throw-away Slurm on this machine, no systemd. Run as root; one instance per DIR.
# NODES (default 2) node daemons each claim CPUS (default 16) cores.
#   apt-get install -y --no-install-recommends slurmctld slurmd slurm-client munge iproute2
#   slurm-up.sh up|down DIR          then:  DIR/run sbatch job.sh   (or DIR/run bash)
# Lives in a loopback-only network namespace, because srun, mpiexec and torchrun
# listen on the wildcard address whatever slurm.conf says.
set -euo pipefail
CMD=${1:-up}; D=$(realpath -m "${2:?usage: slurm-up.sh up|down DIR}"); NS=slurm-$(echo "$D" | md5sum | cut -c1-8)
if [ "$CMD" = down ]; then
  "$D/run" scancel --user=root || true
  for _ in $(seq 75); do [ -z "$("$D/run" squeue -h 2>/dev/null)" ] && break; sleep .2; done
  for f in "$D"/{slurmd-*,slurmctld,munged}.pid; do
    p=$(cat "$f" 2>/dev/null) || continue
    grep -qa "$D" "/proc/$p/cmdline" "/proc/$p/environ" 2>/dev/null || continue  # stale pid file
    kill "$p"; for _ in $(seq 100); do [ -e "/proc/$p/exe" ] || break; sleep .1; done
  done
  ip netns del "$NS"; exit
fi
ip netns add "$NS"                       # fails if this cluster is already up
ip -n "$NS" link set lo up
ip -n "$NS" addr add 127.0.0.2/8 dev lo  # getaddrinfo(AI_ADDRCONFIG) ignores 127.0.0.1
NODES=${NODES:-2}
mkdir -p "$D"/{state,spool}; chmod 755 "$D"
cat > "$D/slurm.conf" <<EOF
ClusterName=test
# MPICH names its shared memory by job id, so two of these clusters must not reuse one.
FirstJobId=$(shuf -i 1-50000000 -n 1)
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$D/munge.sock
StateSaveLocation=$D/state
SlurmdSpoolDir=$D/spool/%n
SlurmctldPidFile=$D/slurmctld.pid
SlurmdPidFile=$D/slurmd-%n.pid
SlurmctldLogFile=$D/slurmctld.log
SlurmdLogFile=$D/slurmd-%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
KillWait=5
NodeName=node[1-$NODES] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[6821-$((6820 + NODES))] CPUs=${CPUS:-16} RealMemory=64000
PartitionName=debug Nodes=ALL Default=YES MaxTime=INFINITE State=UP
EOF
printf '#!/bin/sh\nexport SLURM_CONF=%s/slurm.conf\nexec nsenter --net=/run/netns/%s "$@"\n' "$D" "$NS" > "$D/run"
chmod +x "$D/run"
(umask 077; head -c 128 /dev/urandom > "$D/munge.key")
"$D/run" munged --key-file="$D/munge.key" --socket="$D/munge.sock" --pid-file="$D/munged.pid" \
  --log-file="$D/munged.log" --seed-file="$D/munged.seed"
"$D/run" slurmctld -c
for n in $(seq "$NODES"); do "$D/run" slurmd -c -N "node$n"; done
for _ in $(seq 150); do
  [ "$("$D/run" sinfo -h -o %t 2>/dev/null)" = idle ] && { echo "up: $D/run sbatch ..."; exit; }; sleep .2
done
tail "$D"/*.log >&2; exit 1
