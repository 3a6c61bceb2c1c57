#!/bin/sh
# Turns into systemd, on a copy of IMAGE that lives in memory. Run it as PID 1 of new namespaces.
# Usage: boot.sh IMAGE EMPTY_DIRECTORY CLONE
set -eu
image=$1 scratch=$2 clone=$3
[ $$ = 1 ]

mount -t tmpfs scratch "$scratch"
cd "$scratch"
mkdir changes work merged
mount -t overlay -o "lowerdir=$image,upperdir=changes,workdir=work" root merged
cd merged

mkdir -p root/tbwatch
cp -r "$clone/systemd" root/tbwatch/
# The kernel is the host's, so nothing that sets it up at boot may run.
rm -rf lib/systemd/system/*.target.wants etc/systemd/system/*.wants
ln -s /dev/null etc/systemd/system/systemd-journald-audit.socket
mkdir -p etc/systemd/system/basic.target.wants
ln -s /lib/systemd/system/systemd-journald.service etc/systemd/system/basic.target.wants/
printf '[Journal]\nReadKMsg=no\nAudit=\n' >etc/systemd/journald.conf

mount -t proc proc proc
mount -o bind,ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 dev dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev/
mknod dev/fuse c 10 229
mknod -m 666 dev/ptmx c 5 2
mkdir dev/pts dev/shm
mount -t devpts devpts dev/pts

pivot_root . mnt
umount --lazy /mnt
# As on a machine. In a container systemd leaves this to its manager, and credentials depend on it.
mount --make-rshared /
exec env -i container=tbwatch-test /lib/systemd/systemd --unit=multi-user.target
