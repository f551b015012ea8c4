package launch

import (
	"errors"
	"os"
	"sync"
)

// maxLine is the length at which a line is broken.
const maxLine = 64 << 10

// A screen is a terminal, file or pipe that several sources write lines to. It
// keeps one's unfinished line from running into another's.
type screen struct {
	unread func() // called when the reader of a pipe has gone

	mu     sync.Mutex
	open   *source // whose line is unfinished
	column int     // bytes of that line since its prefix, or 0 if it needs one
	out    []byte
}

// screensOf returns one screen for both files if they lead to one place.
func screensOf(stdout, stderr *os.File, unread func()) (out, err *screen) {
	out, err = &screen{unread: unread}, &screen{unread: unread}
	outInfo, _ := stdout.Stat()
	errInfo, _ := stderr.Stat()
	if os.SameFile(outInfo, errInfo) {
		err = out
	}
	return out, err
}

// A source writes to a screen behind a prefix.
type source struct {
	*screen
	file   *os.File
	prefix string
}

func (s *source) write(text []byte) {
	if len(text) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	out := s.out[:0]
	if s.open != nil && s.open != s {
		out, s.open, s.column = append(out, '\n'), nil, 0
	}
	for _, b := range text {
		if b == '\n' && s.open == nil {
			out = append(out, s.prefix...)
		}
		switch s.open = s; {
		case b == '\n':
			s.open, s.column = nil, 0
		case b == '\r': // a progress bar, which writes over its prefix
			s.column = 0
		case s.column == maxLine:
			out, s.column = append(append(out, '\n'), s.prefix...), 1
		case s.column == 0:
			out, s.column = append(out, s.prefix...), 1
		default:
			s.column++
		}
		out = append(out, b)
	}
	s.out = out
	s.send(out)
}

// end finishes the source's line.
func (s *source) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == s {
		s.open, s.column = nil, 0
		s.send([]byte{'\n'})
	}
}

// send ignores other errors, since a full log disk must not stop the job.
func (s *source) send(out []byte) {
	if _, err := s.file.Write(out); errors.Is(err, errNoReader) {
		s.unread()
	}
}
