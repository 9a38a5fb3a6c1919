#!/usr/bin/env bash
# Runs a command beside three SSH hosts that share no writable disk but $WORK, and have no route out. Needs root, and Debian or
# Ubuntu. Everything lives in namespaces that end with the command, since `ray stop` kills by process name.
set -euo pipefail
here=$(realpath "$0")

unpack_programs() {
  # Unpacked rather than installed, so that no daemon starts on this machine.
  cd "$WORK"
  apt-get download -qq openssh-server rsync tini libwrap0 libpopt0 libxxhash0 \
    slurmctld slurmd slurm-client slurm-wlm-basic-plugins libhwloc15 2>/dev/null ||
    { echo "Could not download sshd, rsync, tini and Slurm. Run apt-get update." >&2; exit 1; }
  for package in *.deb; do dpkg -x "$package" programs; done
  ssh-keygen -q -t ed25519 -N '' -f key
  ssh-keygen -q -t ed25519 -N '' -f host_key
}

private_folders() {
  for folder in /tmp /dev/shm /run /mnt; do mount -t tmpfs -o size=4g tmpfs "$folder"; done
  mkdir -m 700 /mnt/home /run/sshd
}

case ${1:-} in
--host)
  hostname "$2"
  private_folders
  mount --bind -o ro "$CHECKOUT" "$CHECKOUT"
  mount --bind "$WORK/passwd" /etc/passwd
  echo '. ~/.bashrc' >/mnt/home/.profile
  # A login shell resets PATH. The package index is out of reach, so pip builds from what is installed.
  cat >/mnt/home/.bashrc <<EOF
export PATH=$PATH PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0 AWS_EC2_METADATA_DISABLED=true
EOF
  "$VENV/bin/python" -m venv --without-pip /mnt/home/raysweep-venv
  packages=$(cd "$VENV" && echo lib/python*/site-packages)
  echo "$VENV/$packages" >"/mnt/home/raysweep-venv/$packages/shared.pth"
  sed '1c#!/mnt/home/raysweep-venv/bin/python' "$VENV/bin/ray" >/mnt/home/raysweep-venv/bin/ray
  chmod +x /mnt/home/raysweep-venv/bin/ray
  exec "$WORK/programs/usr/sbin/sshd" -D -f /dev/null -h "$WORK/host_key" -o "AuthorizedKeysFile $WORK/key.pub" \
    -o 'StrictModes no' -o 'PidFile none' -o "SetEnv PATH=$PATH LD_LIBRARY_PATH=$LD_LIBRARY_PATH"
  ;;
--network)
  shift
  private_folders
  ip link set lo up
  ip link add switch type bridge
  ip address add 10.77.0.1/24 dev switch
  ip link set switch up
  { grep -v '^root:\|^sshd:' /etc/passwd; echo 'root:*:0:0::/mnt/home:/bin/bash'; echo 'sshd:*:999:65534::/run/sshd:/bin/false'; } >"$WORK/passwd"
  mount --bind "$WORK/passwd" /etc/passwd
  number=10
  for name in head worker1 worker2; do
    ip netns add $name
    ip link add "to-$name" master switch up type veth peer name eth0 netns $name
    ip -n $name address add 10.77.0.$((number++))/24 dev eth0
    ip -n $name link set eth0 up
    ip -n $name link set lo up
    nsenter --net=/run/netns/$name unshare --pid --fork --mount-proc --uts tini -- "$here" --host $name &
  done
  HOME=/mnt/home RAYSWEEP_TEST_KEY=$WORK/key "$@"
  ;;
*)
  CHECKOUT=$(realpath "$(dirname "$here")/../..")
  if [[ $CHECKOUT =~ ^/(tmp|mnt|run|dev/shm)/ ]]; then
    echo "Each test host has its own /${BASH_REMATCH[1]}, which would hide this checkout. Move it elsewhere." >&2
    exit 1
  fi
  WORK=$(mktemp -d -p /var/tmp)
  trap 'rm -rf "$WORK"' EXIT
  (unpack_programs)
  export CHECKOUT WORK VENV=$CHECKOUT/.venv PATH=$WORK/programs/usr/bin:/usr/sbin:/usr/bin:/sbin:/bin
  LD_LIBRARY_PATH=$(dirname "$WORK"/programs/usr/lib/*/libwrap.so.0)
  LD_LIBRARY_PATH+=:$LD_LIBRARY_PATH/slurm-wlm
  export LD_LIBRARY_PATH
  unshare --net --pid --fork --kill-child --mount-proc tini -- "$here" --network "$@"
  ;;
esac
