package actors

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors/internal/codec"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/peers"
)

type repeater struct{}

type repeat struct {
	Text  string
	Times int
}

func (*repeater) Repeat(_ *Context, r repeat) (string, error) {
	return strings.Repeat(r.Text, min(max(r.Times, 0), 2000)), nil
}

func (*repeater) Unsendable(*Context, repeat) (any, error) { panic("its reply could not be sent") }

// A rawPeer writes frames to a system by hand, as a process of another version might.
type rawPeer struct {
	testing.TB
	conn   net.Conn
	system *System
	actor  uint64
}

// offline can reach nobody.
type offline struct{ peers.Network }

func (offline) Dial(context.Context, peers.Process, []byte) (net.Conn, error) {
	return nil, errs.Unavailable
}

func newRawPeer(t testing.TB) *rawPeer {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	eng, err := troupe.New(troupe.WithCPUs(1))
	check(err)
	t.Cleanup(func() { eng.Close() })
	s, err := New(eng)
	check(err)
	s.messageLimit = 1000
	check(Register(s, func(*Context, int) (*repeater, error) { return new(repeater), nil }))
	r, err := Spawn[repeater](t.Context(), s, "", 0)
	check(err)
	n, err := s.attach(peers.Config{Self: peers.Process{ID: 1}, Network: offline{}, Silence: time.Hour})
	check(err)
	n.SetRoster(1, []peers.Process{{ID: 1}, {ID: 2, Name: "process 1"}})
	ours, theirs := net.Pipe()
	t.Cleanup(func() { ours.Close() })
	greeting, _ := binary.Append(nil, binary.LittleEndian, hello{From: 2, Serial: 1, Silence: time.Hour})
	go n.Accept(theirs, greeting)
	_, err = io.ReadFull(ours, make([]byte, headerBytes)) // the first heartbeat
	check(err)
	return &rawPeer{t, ours, s, r.address.id}
}

func (p *rawPeer) write(kind frameKind, head, payload []byte) {
	frame := append(append(header{kind, 7, len(head), len(payload)}.append(nil), head...), payload...)
	if _, err := p.conn.Write(frame); err != nil {
		p.Fatal(err)
	}
}

func (p *rawPeer) exchange(kind frameKind, head, payload []byte) error {
	p.write(kind, head, payload)
	b := make([]byte, headerBytes)
	_, err := io.ReadFull(p.conn, b)
	h := parseHeader(b)
	b = make([]byte, h.head+h.payload)
	if _, failure := io.ReadFull(p.conn, b); err != nil || failure != nil || h.id != 7 {
		p.Fatalf("the reply is %+v: %v, %v", h, err, failure)
	}
	return errs.Decode(b[:h.head])
}

func (p *rawPeer) head(method string) []byte {
	return (&callHead{actor: p.actor, method: method}).append(nil)
}

func encoded[T any](v T) []byte {
	data, _ := codec.Encode(&v)
	return data
}

func TestABadMessageFailsAlone(t *testing.T) {
	p := newRawPeer(t)
	good, small := p.head("Repeat"), encoded(repeat{"a", 1})
	for _, c := range []struct {
		kind          frameKind
		head, payload []byte
		want          error
		text          string
	}{
		{200, nil, small, errs.InvalidArgument, "kind 200"},
		{requestFrame, nil, encoded(request{Kind: 200}), errs.InvalidArgument, "kind 200"},
		{callFrame, p.head("Missing"), small, errs.NotFound, "no handler"},
		{callFrame, (&callHead{actor: 5, method: "Repeat"}).append(nil), small, ErrStopped, ""},
		{callFrame, p.head("Unsendable"), small, errs.InvalidArgument, "no encoding"},
		{callFrame, good[:10], small, errs.InvalidArgument, "malformed"},
		{callFrame, append(p.head("Repeat"), encoded(party{})...), small, errs.InvalidArgument, "malformed"},
		{callFrame, good, encoded("text"), errs.InvalidArgument, "decoding"},
		{callFrame, good, encoded(struct{ Newer int }{1}), errs.InvalidArgument, "unknown field"},
		{callFrame, good, small[:3], errs.InvalidArgument, "decoding"},
		{callFrame, good, make([]byte, maxHead+2000), errs.ResourceExhausted, "the limit"},
		{callFrame, good, encoded(repeat{"a", 2000}), errs.ResourceExhausted, "the limit"},
	} {
		if err := p.exchange(c.kind, c.head, c.payload); !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("got %v, want %v with %q", err, c.want, c.text)
		}
		if err := p.exchange(callFrame, good, small); err != nil {
			t.Fatalf("after %q: %v", c.text, err)
		}
	}

	elsewhere := Ref[repeater]{address: &address{system: p.system, process: &peers.Process{ID: 2}, typ: typeOf[repeater](), limit: 1}}
	if _, err := Call(t.Context(), elsewhere, (*repeater).Repeat, repeat{Text: strings.Repeat("a", 1000)}); !errors.Is(err, errs.ResourceExhausted) {
		t.Errorf("sending too much: %v", err)
	}
}

func FuzzFrames(f *testing.F) {
	p := newRawPeer(f)
	go io.Copy(io.Discard, p.conn)
	spec := &meshSpec{Layout: layout{Type: typeOf[repeater]().name, Follows: true, Runs: []run{{peers.Process{ID: 1}, []string{"0"}}}}, Args: encoded(0)}
	f.Add(byte(callFrame), p.head("Repeat"), encoded(repeat{"a", 1}))
	f.Add(byte(probeFrame), []byte{}, encoded(probe{Part: 1}))
	for kind := range rosterRequest + 1 {
		f.Add(byte(requestFrame), []byte{}, encoded(request{Kind: kind, ID: 1, Spec: spec, Roster: new(wireRoster)}))
	}
	f.Fuzz(func(t *testing.T, kind byte, head, payload []byte) {
		if frameKind(kind) != byeFrame {
			// The second write ends only if the link has survived the first.
			peer := rawPeer{TB: t, conn: p.conn}
			peer.write(frameKind(kind), head, payload)
			peer.write(beatFrame, nil, nil)
		}
	})
}
