package mesh

import (
	"errors"
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/cluster/internal/shm"
	"github.com/troupe-engine/troupe/internal/rounds/board"
)

const (
	// boardsPerRank lets a rank begin a round while its last is still being read, on
	// two keys at once.
	boardsPerRank = 4
	// allRingsBytes is shared out among the rings to the other processes of the host.
	allRingsBytes = 8 << 20
)

// A host is the memory that a mesh shares with the processes on its machine.
type host struct {
	mesh   *Mesh
	make   sync.Once
	boards atomic.Pointer[shm.Segment] // made for the first peer
	noRoom error                       // why it could not be

	// mapped is held to read by callers that poll, whom nothing else keeps from outlasting Close.
	mapped sync.RWMutex

	mu    sync.Mutex
	peers []*shm.Peer
	links atomic.Pointer[[]*link] // those that have been given a ring
}

// holds reports whether a process expects to share memory with this one.
func (h *host) holds(process int) bool {
	cfg := &h.mesh.cfg
	return cfg.Hosts != nil && cfg.Hosts[process] != 0 && cfg.Hosts[process] == cfg.Hosts[cfg.Self]
}

// A pairedConn is a connection that has been offered shared memory, if that could work.
type pairedConn struct {
	Conn
	peer     *shm.Peer // nil if the connection itself is to carry the bytes
	declined error
}

// discard is for a connection that will not be used.
func (c pairedConn) discard() {
	if c.Raw().Close(); c.peer != nil {
		c.peer.Close()
	}
}

// pair is the first use of a connection, at both ends. Closing c ends its wait.
func (h *host) pair(process int, c Conn, dialled bool) (pairedConn, error) {
	if !h.holds(process) {
		return pairedConn{Conn: c}, nil
	}
	cfg := &h.mesh.cfg
	h.make.Do(func() {
		segment, err := shm.NewSegment(board.Bytes(min(boardsPerRank*cfg.Ranks[cfg.Self], board.MaxBoards), board.SlotBytes))
		h.noRoom = err
		h.boards.Store(segment)
	})
	peer, err := shm.Pair(c, shm.Offer{Boards: h.boards.Load(), RingBytes: h.ringBytes()}, dialled)
	if errors.Is(err, shm.ErrDeclined) {
		return pairedConn{Conn: c, declined: errors.Join(err, h.noRoom)}, nil
	}
	return pairedConn{Conn: c, peer: peer}, err
}

// size counts the processes that expect to share memory, with this one, and their ranks.
func (h *host) size() (processes, ranks int) {
	for process, n := range h.mesh.cfg.Ranks {
		if h.holds(process) {
			processes, ranks = processes+1, ranks+n
		}
	}
	return processes, ranks
}

func (h *host) ringBytes() int {
	processes, _ := h.size()
	return min(max(allRingsBytes>>bits.Len(uint(processes-2)), shm.MinRingBytes), shm.MaxRingBytes)
}

// keep takes over a link's peer. Its boards stay mapped after the link has ended,
// since a job may be reading them.
func (h *host) keep(l *link, peer *shm.Peer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	links := append(slices.Clone(h.ringLinks()), l)
	h.peers = append(h.peers, peer)
	h.links.Store(&links)
	l.boards.Store(peer.Boards)
	if _, ranks := h.size(); ranks <= runtime.NumCPU() {
		h.mesh.poller.spins.Store(ringSpins)
	}
}

func (h *host) ringLinks() []*link {
	if links := h.links.Load(); links != nil {
		return *links
	}
	return nil
}

// memoryOf returns the boards of a rank's process, and connects to it if need be.
func (h *host) memoryOf(rank int) board.Memory {
	segment := h.boards.Load()
	if l := h.mesh.linkTo(rank); l != nil {
		if segment = l.boards.Load(); segment == nil {
			l.connect()
		}
	}
	if segment == nil {
		return board.Memory{}
	}
	return board.Memory{Bytes: segment.Bytes, SlotBytes: board.SlotBytes}
}

// close unmaps everything. The group and the mesh's goroutines must have ended.
func (h *host) close() {
	h.mapped.Lock()
	defer h.mapped.Unlock()
	for _, peer := range h.peers {
		peer.Close()
	}
	h.boards.Load().Close()
}
