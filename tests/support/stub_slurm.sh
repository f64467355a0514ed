# shellcheck shell=bash
# A stand-in for scontrol and sinfo, for stories on one simulated node. Each of its 20 nodes is a file,
# nodes/NAME, that holds "STATE|reason". After `touch die`, the next change kills its caller.
mkdir -p bin nodes
export PATH=$PWD/bin:$PATH STUB_NODES=$PWD/nodes SLURMD_NODENAME=n1
for number in {1..20}; do echo 'IDLE|' >"nodes/n$number"; done
cat >bin/scontrol <<'END'
#!/bin/bash
echo "$*" >>"$STUB_NODES.calls"
if [[ $1 == update ]]; then
  reason=${4#Reason=\"} state='IDLE|'
  [[ $3 != *=DRAIN ]] || state="IDLE+DRAIN|${reason%\"}"
  echo "$state" >"$STUB_NODES/${2#*=}"
  [[ ! -e die ]] || { rm die; kill -KILL $PPID; }
  exit
fi
for file in "$STUB_NODES"/${4:-*}; do
  IFS='|' read -r state reason <"$file"
  printf 'NodeName=%s\n   Gres=gpu:%s\n   State=%s\n   Partitions=gpu\n   Reason=%s [root@1]\n\n' \
    "${file##*/}" "${STUB_GPUS:-1}" "$state" "$reason"
done
END
cat >bin/sinfo <<'END'
#!/bin/bash
cut -d '|' -f 2- "$STUB_NODES/${3#--nodes=}"
END
# Slurm's other commands would ask the DNS for a configuration.
for command in squeue sbatch scancel; do printf '#!/bin/sh\n' >"bin/$command"; done
chmod +x bin/*
