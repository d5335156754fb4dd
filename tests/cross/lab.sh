# shellcheck shell=bash disable=SC2034
# What tests/vm/lab.sh sets for an ARCH that is not this machine's.

case $ARCH in
arm64)
	flavour=cloud-arm64
	triplet=aarch64-linux-gnu
	# Pointer authentication and BTI are on. The architected cipher is very slow to emulate.
	qemu=(qemu-system-aarch64 -machine virt -cpu "max,pauth-impdef=on,sve=off")
	console_device=ttyAMA0
	virtio_bus=pci
	;;
s390x)
	flavour=s390x
	triplet=s390x-linux-gnu
	unsigned=
	qemu=(qemu-system-s390x -machine s390-ccw-virtio)
	console_device=ttysclp0
	virtio_bus=ccw
	# virtiofsd cannot serve a guest of the other byte order.
	sharing=9p
	drivers='9p 9pnet_virtio'
	;;
*) die "no guest for ARCH=$ARCH" ;;
esac

suffix=-$ARCH
sysroot=$LAB/$ARCH/root
# apt keeps its lists there too, so this machine's own state and architectures stay as they are.
export APT_CONFIG=$LAB/$ARCH/apt.conf
