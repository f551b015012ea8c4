package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"

	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/cluster"
)

const secretVariable = "TROUPE_SECRET"

// startRemote comes before Troupe uses gRPC, since it replaces gRPC's logger. It is never
// shut down: that can panic when both ends do it.
func startRemote() *actor.ActorSystem {
	system := newProto()
	remote.NewRemote(system, remote.Configure("127.0.0.1", 0)).Start()
	return system
}

// serve is the other process, until its input ends.
func serve(addr string) {
	proto := startRemote()
	must(proto.Root.SpawnNamed(actor.PropsFromFunc(add), "adder"))
	fmt.Println(proto.Address())
	eng, sys := newTroupe()
	defer eng.Close()
	must(cluster.Join(context.Background(), eng, cluster.Config{Rank: 1, Size: 2, Addr: addr, Secret: os.Getenv(secretVariable), Actors: sys}))
	must(io.Copy(io.Discard, os.Stdin))
}

func compareRemote(ctx context.Context) {
	proto := startRemote()
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	addr, secret := free.Addr().String(), rand.Text()
	check(free.Close())
	other := exec.Command(must(os.Executable()), "-serve", addr)
	other.Env, other.Stderr = append(os.Environ(), secretVariable+"="+secret), os.Stderr
	input, output := must(other.StdinPipe()), must(other.StdoutPipe())
	check(other.Start())
	var protoAddr string
	must(fmt.Fscanln(output, &protoAddr))

	eng, sys := newTroupe()
	defer eng.Close()
	must(cluster.Join(ctx, eng, cluster.Config{Size: 2, Addr: addr, Secret: secret, Actors: sys}))
	ours := must(actors.SpawnMesh[Adder](ctx, sys, "", actors.EachRank(1), struct{}{})).Member(0)
	theirs := requestFuture(proto, actor.NewPID(protoAddr, "adder"))
	compare("Between processes: `Call` with TLS, and `remote` without", 1000, waited(ctx, ours), theirs)
	compare("Between processes: 1,000 calls started, and 1,000 waited for", 1000, started(ctx, ours), waited(ctx, ours))
	check(input.Close())
	check(other.Wait())
}
