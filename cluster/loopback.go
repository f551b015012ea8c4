package cluster

import (
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
)

// Debian and Ubuntu map a machine's own name to 127.0.1.1. A job on one machine works
// with that, so it is an error only when the job is known to span several.

// hiddenListener says why other machines cannot reach a listener that was asked for by
// its host's name. It is empty if they can, or if the name plainly means loopback.
func hiddenListener(host string, bound *net.TCPAddr) string {
	if _, notIP := netip.ParseAddr(host); notIP == nil || !bound.IP.IsLoopback() || meansLoopback(host) {
		return ""
	}
	return fmt.Sprintf("here the name %q resolves to %v, which other machines cannot reach", host, bound.IP)
}

func meansLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.HasSuffix("."+strings.ToLower(strings.TrimSuffix(host, ".")), ".localhost")
}

// checkReach refuses a rendezvous that the job's other machines could never reach, and
// keeps a doubt about one for the errors and logs of the wait.
func (n *Node) checkReach(cfg *Config, at addresses) error {
	const remedy = "put this machine's IP address in TROUPE_ADDR, or set TROUPE_LISTEN=0.0.0.0 (Config.Addr and Config.Listen)"
	if cfg.Keeper != nil {
		return nil
	}
	if cfg.severalHosts && meansLoopback(at.keeper.host) && cfg.Advertise == "" { // with Advertise it may be a tunnel
		return errs.Invalid("the job spans several machines, but its rendezvous %q is a loopback address", cfg.Addr)
	}
	if !at.serves || at.listen.host != "" {
		return nil
	}
	hidden := hiddenListener(at.keeper.host, n.listener.Addr())
	if hidden != "" && cfg.severalHosts {
		return errs.Invalid("the job spans several machines, but %s: %s", hidden, remedy)
	} else if hidden != "" {
		n.unreachable = fmt.Sprintf("%s: if the job spans several, %s", hidden, remedy)
	}
	return nil
}
