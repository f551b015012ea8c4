package mailbox

import (
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

// A resolver finds other processes by their addresses. It is kept in the
// registry of its system, and receives nothing itself.
type resolver struct {
	actor.Process
	register sync.Once
	remotes  sync.Map // of *remote, by address
}

func resolverOf(proto *actor.ActorSystem) *resolver {
	const name = "resolver"
	proto.ProcessRegistry.Add(&resolver{Process: proto.DeadLetter}, name) // the first one stays
	found, _ := proto.ProcessRegistry.GetLocal(name)
	r := found.(*resolver)
	// Proto.Actor's list has no lock, but is read only for a remote address,
	// and none exists before this returns.
	r.register.Do(func() { proto.ProcessRegistry.RegisterAddressResolver(r.resolve) })
	return r
}

func (r *resolver) resolve(pid *actor.PID) (actor.Process, bool) {
	found, _ := r.remotes.Load(pid.Address)
	process, ok := found.(actor.Process)
	return process, ok
}

// remote is the actor.Process of every actor in one other process.
type remote struct {
	proto    *actor.ActorSystem
	resolver *resolver
	address  string
	post     func(string, messaging.Message)
}

func connect(s messaging.System, post func(string, messaging.Message)) messaging.Remote {
	proto := s.(*system).proto
	// An address is never used twice, so a message cannot reach a successor.
	r := &remote{proto, resolverOf(proto), "remote" + proto.ProcessRegistry.NextId(), post}
	r.resolver.remotes.Store(r.address, r)
	return r
}

func (r *remote) Actor(name string) messaging.Recipient {
	return remoteActor{r.proto.Root, actor.NewPID(r.address, name)}
}

func (r *remote) Close() { r.resolver.remotes.Delete(r.address) }

func (r *remote) SendUserMessage(pid *actor.PID, message any) {
	r.post(pid.Id, message.(messaging.Message))
}

// No process may watch or stop another's actors.
func (r *remote) SendSystemMessage(*actor.PID, any) {}
func (r *remote) Stop(*actor.PID)                   {}

type remoteActor struct {
	root *actor.RootContext
	pid  *actor.PID
}

func (a remoteActor) Send(m messaging.Message) { a.root.Send(a.pid, m) }
