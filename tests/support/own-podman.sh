#!/usr/bin/env bash
# Usage: own-podman.sh [--keep-cgroups] COMMAND...
# As root, runs a command with a Podman whose store, state and cgroups are its own. Any user can reach that Podman.
# The ids of the containers that the command leaves go into $HOME/containers-left.
# Within the test cluster, which has cgroups of its own, give --keep-cgroups.
set -euo pipefail
self=$(realpath "$0")

mount_own_cgroups() {
  umount --recursive /sys/fs/cgroup
  mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
  if grep -q :devices: /proc/self/cgroup; then
    mkdir /sys/fs/cgroup/devices
    mount -t cgroup -o devices cgroup /sys/fs/cgroup/devices
  else
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
  fi
}

with_podman() {
  mount -t tmpfs -o mode=1777 tmpfs /dev/shm
  mount -t tmpfs -o mode=755 tmpfs /run
  mkdir -p /run/{podman,user/65534}
  chown 65534 /run/user/65534
  mount --bind "${self%/tests/*}/.toolchain/podman" /run/podman
  export PATH=/run/podman/bin:$PATH XDG_RUNTIME_DIR=/run/user/65534
  # Unless this is set, Podman refuses a folder that another user owns.
  export XDG_CONFIG_HOME=$HOME/.config
  mkdir -p "$HOME/.config/containers"
  cp /run/podman/etc/containers/policy.json "$HOME/.config/containers"
  export CONTAINERS_CONF=/run/containers.conf CONTAINERS_STORAGE_CONF=/run/storage.conf
  # shellcheck disable=SC2016 # Podman expands it.
  printf '%s\n' '[storage]' 'driver = "vfs"' 'graphroot = "/dev/shm/store-$UID"' 'runroot = "/dev/shm/state-$UID"' \
    >"$CONTAINERS_STORAGE_CONF"
  printf '%s\n' '[containers]' 'pids_limit = 0' '[engine]' 'cgroup_manager = "cgroupfs"' 'events_logger = "none"' \
    'runtime = "runc"' '[network]' 'network_config_dir = "/dev/shm"' >"$CONTAINERS_CONF"

  local status=0 podman_pause
  "$@" || status=$?
  podman ps --all --quiet >"$HOME/containers-left" 2>/dev/null
  if [[ -e /dev/shm/store-65534 ]]; then
    setpriv --reuid 65534 --regid 65534 --clear-groups podman ps --all --quiet >>"$HOME/containers-left" 2>/dev/null
    podman_pause=$(<"$XDG_RUNTIME_DIR/libpod/tmp/pause.pid")
    kill "$podman_pause"
    while grep -qs '^State:.[^Z]' "/proc/$podman_pause/status"; do sleep 0.01; done
  fi
  return "$status"
}

case $1 in
  --keep-cgroups) exec unshare --mount "$self" --stage=podman "${@:2}" ;;
  --stage=cgroups) mount_own_cgroups && exec "$self" --stage=podman "${@:2}" ;;
  --stage=podman)
    with_podman "${@:2}"
    exit
    ;;
esac
if grep -q :devices: /proc/self/cgroup; then
  group=/sys/fs/cgroup/devices$(sed -n 's/^[0-9]*:devices://p' /proc/self/cgroup)/gpuvet-podman-$$
else
  group=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/gpuvet-podman-$$
fi
mkdir "$group"
trap 'find "$group" -depth -type d -delete' EXIT
(echo 0 >"$group/cgroup.procs" && exec unshare --cgroup --mount "$self" --stage=cgroups "$@")
