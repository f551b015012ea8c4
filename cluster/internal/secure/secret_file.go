package secure

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/observe"
)

const (
	// MaxSecrets is how many secrets a file may hold.
	MaxSecrets   = 8
	maxFileBytes = 16 << 10

	// New content counts once two reads settleTime apart agree, since a file
	// that is half written can look valid.
	settleTime  = 20 * time.Millisecond
	settleTries = 5
)

// A secretFile gives the secrets that a file holds now, or else the last good ones.
// Its errors quote neither the content nor the path, which could be a misplaced secret.
type secretFile struct {
	path     string
	logger   *slog.Logger
	warnings *observe.Throttle

	mu      sync.Mutex
	content []byte // as it last settled
	fault   error  // of that content
	secrets []string
	ring    *keyring
}

func openSecretFile(path string, logger *slog.Logger) (f *secretFile, err error) {
	f = &secretFile{logger: logger, warnings: observe.NewThrottle()}
	if f.path, err = filepath.Abs(path); err == nil { // the program may change its directory
		err = f.load()
	}
	if err != nil {
		return nil, errs.Invalid("the secret file cannot be used: %v", err)
	}
	return f, nil
}

func (f *secretFile) keyring() *keyring {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.load(); err != nil {
		f.warnings.Warn(f.logger, "the secret file cannot be used, so the last good secrets stay in force", "file", f.path, "error", err)
	}
	return f.ring
}

func (f *secretFile) load() error {
	content, err := readSmallFile(f.path)
	if err != nil {
		return err
	}
	if f.ring == nil || !bytes.Equal(content, f.content) {
		if content, err = f.settle(content); err != nil {
			return err
		}
		f.content, f.fault = content, f.adopt(content)
	}
	return f.fault
}

func (f *secretFile) settle(content []byte) ([]byte, error) {
	for range settleTries {
		time.Sleep(settleTime)
		again, err := readSmallFile(f.path)
		if err != nil || bytes.Equal(again, content) {
			return again, err
		}
		content = again
	}
	return nil, errors.New("it keeps changing")
}

func (f *secretFile) adopt(content []byte) error {
	secrets, err := parseSecrets(content)
	if err != nil {
		return err
	}
	last := secrets[len(secrets)-1]
	if !slices.Contains(f.secrets, last) && slices.ContainsFunc(f.secrets, func(s string) bool { return strings.HasPrefix(s, last) }) {
		return errors.New("it ends in the middle of a secret")
	}
	ring, err := newKeyring(secrets...)
	if err != nil {
		return err
	}
	if f.ring != nil && !slices.Equal(secrets, f.secrets) {
		f.logger.Info("the secrets have changed", "file", f.path, "secrets", len(secrets))
	}
	f.secrets, f.ring = secrets, ring
	return nil
}

func readSmallFile(path string) (content []byte, err error) {
	defer func() {
		if named, ok := errors.AsType[*fs.PathError](err); ok {
			err = named.Err
		}
	}()
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // opening a FIFO would wait for a writer
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	if content, err = io.ReadAll(io.LimitReader(file, maxFileBytes+1)); len(content) > maxFileBytes {
		return nil, fmt.Errorf("it has more than %d bytes", maxFileBytes)
	}
	return content, err
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// parseSecrets refuses a line that looks like a comment, which anyone could guess.
func parseSecrets(content []byte) (secrets []string, err error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(lineEnds.Replace(string(text)), "\n") {
		switch line = strings.TrimSpace(line); {
		case line == "":
		case line[0] == '#' || strings.ContainsFunc(line, func(r rune) bool { return r <= ' ' || r > '~' }):
			return nil, fmt.Errorf("line %d must be one secret in printable ASCII, with no space or comment", i+1)
		case len(line) < MinSecret:
			return nil, fmt.Errorf("line %d is too short: a secret needs at least %d random bytes", i+1, MinSecret)
		case len(secrets) == MaxSecrets:
			return nil, fmt.Errorf("it has more than %d secrets", MaxSecrets)
		default:
			secrets = append(secrets, line)
		}
	}
	if secrets == nil {
		return nil, errors.New("it is empty")
	}
	return secrets, nil
}
