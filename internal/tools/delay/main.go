//go:build linux

// Delay runs a command in a network of its own, where every packet on loopback is late.
// The kernel's TCP sees the delay, so any two programs can be compared over it:
//
//	go -C internal/tools build -o "$PWD/bin/" ./delay
//	bin/delay 50ms mpirun …
//
// The first argument is the round trip. It needs unshare, ip and /dev/net/tun, but not
// the kernel's netem, which many virtual machines lack.
package main

import (
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	device = "late0"
	mtu    = 65535 // as large as loopback's, since each packet costs two system calls
	// maxPackets is how many may be on their way: 256 MiB. The kernel drops any more.
	maxPackets = 1 << 12
	// inside is set once the program runs in its own network.
	inside = "TROUPE_DELAY_INSIDE"
)

// setUp sends what this machine writes to the device, and takes what comes out of it as local.
var setUp = fmt.Sprintf(`
ip link set lo up
ip link set DEVICE mtu %d txqueuelen %d up
ip rule add pref 10 iif lo lookup 100
ip rule add pref 20 lookup local
ip rule del pref 0
ip route add default dev DEVICE src 127.0.0.1 table 100
cd /proc/sys/net/ipv4/conf
echo 1 >DEVICE/route_localnet
echo 1 >DEVICE/accept_local
echo 0 >DEVICE/rp_filter
echo 0 >all/rp_filter
`, mtu, maxPackets)

func main() {
	log.SetFlags(0)
	log.SetPrefix("delay: ")
	if len(os.Args) < 3 {
		log.Fatal("usage: delay ROUND_TRIP COMMAND [ARGUMENT...]")
	}
	trip, err := time.ParseDuration(os.Args[1])
	if err != nil || trip < 0 {
		log.Fatalf("%q is not a round trip such as 50ms", os.Args[1])
	}
	if os.Getenv(inside) == "" {
		log.Fatal(enterNetwork())
	}
	err = run(trip/2, os.Args[2:])
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode())
	} else if err != nil {
		log.Fatal(err)
	}
}

// enterNetwork starts this program again in a new network, and returns only if it cannot.
func enterNetwork() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return err
	}
	return syscall.Exec(unshare, append([]string{"unshare", "-rn", self}, os.Args[1:]...), append(os.Environ(), inside+"=1"))
}

func run(oneWay time.Duration, command []string) error {
	os.Unsetenv(inside)
	interfaces, err := net.Interfaces()
	if err != nil || slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 }) {
		return fmt.Errorf("this is not a new network, so its routes are left alone; unset %s", inside)
	}
	tun, err := openDevice()
	if err != nil {
		return fmt.Errorf("making a device with /dev/net/tun: %w", err)
	}
	if out, err := exec.Command("sh", "-ec", strings.ReplaceAll(setUp, "DEVICE", device)).CombinedOutput(); err != nil {
		return fmt.Errorf("setting up the network: %v: %s", err, out)
	}
	go sendBack(tun, oneWay)
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	return cmd.Run()
}

func openDevice() (*os.File, error) {
	request, err := unix.NewIfreq(device)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err == nil {
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), device), nil
}

type packet struct {
	bytes []byte
	due   time.Time
}

// sendBack writes each packet to the device that it came from, later.
func sendBack(tun *os.File, delay time.Duration) {
	packets, buffers := make(chan packet, maxPackets), sync.Pool{New: func() any { return new([mtu]byte) }}
	go func() {
		for p := range packets {
			time.Sleep(time.Until(p.due))
			_, _ = tun.Write(p.bytes) // a network may lose a packet
			buffers.Put((*[mtu]byte)(p.bytes[:mtu]))
		}
	}()
	for {
		buffer := buffers.Get().(*[mtu]byte)
		n, err := tun.Read(buffer[:])
		if err != nil {
			log.Fatal(err)
		}
		packets <- packet{buffer[:n], time.Now().Add(delay)}
	}
}
