package actornet_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/internal/testkit/actortest"
)

const childVariable = "TROUPE_TEST_ACTOR_CHILD"

type childConfig struct {
	Config cluster.Config
	Secret string
}

// serveIfChild hosts probes until its input ends. With a Size of 0 it is a worker, and
// prints its address.
func serveIfChild() {
	var c childConfig
	if json.Unmarshal([]byte(os.Getenv(childVariable)), &c) != nil {
		return
	}
	eng, err := troupe.New(troupe.WithCPUs(1))
	if err == nil {
		c.Config.Secret = c.Secret
		c.Config.Actors, err = actors.New(eng)
	}
	if err == nil {
		err = actors.Register(c.Config.Actors, actortest.NewBoard().New)
	}
	if err == nil && c.Config.Size == 0 {
		var w *cluster.Worker
		if w, err = cluster.Serve(context.Background(), eng, cluster.WorkerConfig{Listen: "127.0.0.1", Secret: secret, Actors: c.Config.Actors}); err == nil {
			fmt.Println(w.Addr())
		}
	} else if err == nil {
		_, err = cluster.Join(context.Background(), eng, c.Config)
	}
	if err != nil {
		log.Fatal(err)
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	eng.Close()
	os.Exit(0)
}

// startChild starts a real process, which is killed when the test ends.
func startChild(t *testing.T, cfg cluster.Config) *os.Process {
	p, _ := startWithOutput(t, cfg)
	return p
}

func startWorker(t *testing.T) (p *os.Process, addr string) {
	p, out := startWithOutput(t, cluster.Config{})
	must(t, errOf(fmt.Fscanln(out, &addr)))
	return p, addr
}

func startWithOutput(t *testing.T, cfg cluster.Config) (*os.Process, io.Reader) {
	settings, err := json.Marshal(childConfig{cfg, cfg.Secret})
	must(t, err)
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"="+string(settings)), os.Stderr
	_, err = cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return cmd.Process, out
}
