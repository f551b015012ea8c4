package launchenv

import (
	"fmt"
	"strconv"
	"strings"
)

// A Reader gathers what is wrong with the variables that are read. It quotes
// no text from them, which could be a misplaced secret.
type Reader struct {
	Lookup func(name string) string
	faults []string
}

// Get returns a variable without the space and line ends that files leave around it.
func (r *Reader) Get(name string) string { return strings.TrimSpace(r.Lookup(name)) }

// Fault records a mistake.
func (r *Reader) Fault(format string, args ...any) {
	r.faults = append(r.faults, fmt.Sprintf(format, args...))
}

// Faults lists the mistakes, and is empty if there are none.
func (r *Reader) Faults() string { return strings.Join(r.faults, "; ") }

// count is 0 for a variable that holds no number.
func (r *Reader) count(name string) int {
	n, _ := strconv.Atoi(r.Get(name))
	return n
}

func (r *Reader) number(name, meaning string, least, most int) (n int, ok bool) {
	text := r.Get(name)
	if text == "" {
		r.Fault("%s is not set (%s)", name, meaning)
		return 0, false
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		r.Fault("%s is not a whole number from %d to %d", name, least, most)
		return 0, false
	}
	return n, true
}

// Settings are the variables that jobs and workers share. Any may be empty.
type Settings struct {
	Secret, SecretFile string
	Plaintext          bool
	Transport          string
	Listen             string
}

// Settings reads them.
func (r *Reader) Settings() Settings {
	s := Settings{SecretFile: r.Get("TROUPE_SECRET_FILE"), Transport: r.Get("TROUPE_TRANSPORT"), Listen: r.Get("TROUPE_LISTEN")}
	if r.Get("TROUPE_SECRET") != "" {
		s.Secret = r.Lookup("TROUPE_SECRET") // space may be among a short one's random bytes
	}
	if s.Secret != "" && s.SecretFile != "" {
		r.Fault("TROUPE_SECRET and TROUPE_SECRET_FILE are both set, but only one may be")
	}
	plaintext := r.Get("TROUPE_PLAINTEXT")
	if s.Plaintext = plaintext == "1"; plaintext != "" && plaintext != "0" && !s.Plaintext {
		r.Fault("TROUPE_PLAINTEXT is neither 0 nor 1")
	}
	if s.Transport != "" && s.Transport != "auto" && s.Transport != "tcp" {
		r.Fault("TROUPE_TRANSPORT is neither auto nor tcp")
	}
	return s
}
