package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/keeper"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
)

// An address may lack either part.
type address struct{ host, port string }

func (a address) String() string { return net.JoinHostPort(a.host, cmp.Or(a.port, "0")) }

func (a address) everywhere() bool {
	ip, err := netip.ParseAddr(a.host)
	return err == nil && ip.IsUnspecified()
}

func parseAddress(setting, text string) (address, error) {
	const maxHost = 255
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), ""
	}
	_, notIP := netip.ParseAddr(host)
	if len(host) > maxHost || notIP != nil && strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(":/[]", r) }) {
		return address{}, errs.Invalid("%s %q is not a host or host:port", setting, text)
	}
	number, err := strconv.ParseUint(cmp.Or(port, "0"), 10, 16)
	if err != nil {
		return address{}, errs.Invalid("%s %q: the port must be a number up to 65535", setting, text)
	}
	if number == 0 {
		port = ""
	}
	return address{host, port}, nil
}

// addresses is where a process finds its keeper, listens and is reached.
type addresses struct {
	keeper, listen, advertise address
	serves                    bool // it is the rendezvous
}

func (c *Config) addresses(k keeper.Keeper) (a addresses, err error) {
	addr, err := k.Addr()
	if err != nil {
		return a, err
	}
	var problems [3]error
	a.keeper, problems[0] = parseAddress("the rendezvous", addr)
	a.listen, problems[1] = parseAddress("Listen", c.Listen)
	a.advertise, problems[2] = parseAddress("Advertise", c.Advertise)
	a.serves = c.Keeper == nil && c.Rank == 0
	switch err := cmp.Or(problems[:]...); {
	case err != nil:
		return a, err
	case a.keeper.host == "" || a.keeper.port == "" || a.keeper.everywhere():
		return a, errs.Invalid("the rendezvous %q must have a host and a port that every process can reach", addr)
	case a.advertise.everywhere():
		return a, errs.Invalid("Advertise %q must name one host", c.Advertise)
	}
	return a, nil
}

// bind waits for a name to resolve: under an orchestrator that can come after
// the process has started.
func (a addresses) bind(ctx context.Context, c *secure.Credentials, logger *slog.Logger) (*secure.Listener, string, error) {
	for {
		listener, advertised, err := a.tryBind(ctx, c, logger)
		if _, unresolved := errors.AsType[*net.DNSError](err); !unresolved {
			return listener, advertised, err
		}
		if !keeper.Sleep(ctx, 250*time.Millisecond) {
			return nil, "", fmt.Errorf("%w: %w", errs.FromContext(ctx), err)
		}
	}
}

func (a addresses) tryBind(ctx context.Context, c *secure.Credentials, logger *slog.Logger) (*secure.Listener, string, error) {
	if a.serves {
		at := address{cmp.Or(a.listen.host, a.keeper.host), cmp.Or(a.listen.port, a.keeper.port)}
		listener, err := c.Listen(ctx, at.String(), logger)
		return listener, a.keeper.String(), err
	}
	reached := a.listen.host
	if reached == "" || a.listen.everywhere() {
		var err error
		if reached, err = secure.InterfaceTo(ctx, a.keeper.String()); err != nil {
			return nil, "", err
		}
	}
	listener, err := c.Listen(ctx, address{cmp.Or(a.listen.host, reached), a.listen.port}.String(), logger)
	if err != nil {
		return nil, "", err
	}
	if a.listen.everywhere() && meansLoopback(reached) && !meansLoopback(a.keeper.host) {
		reached = a.keeper.host // the keeper's name means this machine, to other machines too
	}
	port := cmp.Or(a.advertise.port, strconv.Itoa(listener.Addr().Port))
	return listener, address{cmp.Or(a.advertise.host, reached), port}.String(), nil
}
