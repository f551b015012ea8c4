package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/troupe-engine/troupe/internal/errs"
)

const (
	maxDescriptionBytes = 4 << 20
	// maxPlaces is more than lists of that size can hold. It bounds the gaps that indices leave.
	maxPlaces = 1 << 20
)

// ParseDescription reads and checks a description in JSON, of at most 4 MiB, in
// UTF-8 or UTF-16. Like TensorFlow, it skips fields that it has no use for. A repeated
// field is an invalid argument, and so is one that looks like a misspelt "cluster" or "task".
func ParseDescription(data []byte) (Description, error) {
	if len(data) > maxDescriptionBytes {
		return Description{}, errs.Invalid("the cluster description has %d bytes, and the limit is %d", len(data), maxDescriptionBytes)
	}
	data = inUTF8(data)
	p := descriptionParser{json.NewDecoder(bytes.NewReader(data)), new(int)}
	p.UseNumber()
	d, err := p.description()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return Description{}, errs.Invalid("the cluster description is empty or cut short")
	}
	if err != nil {
		at := int(p.InputOffset())
		if _, syntax := errors.AsType[*json.SyntaxError](err); syntax {
			at = len(data) - len(bytes.TrimLeft(data[at:], " \t\r\n"))
		}
		return Description{}, errs.Invalid("the cluster description, line %d: %w", 1+bytes.Count(data[:at], []byte("\n")), err)
	}
	if _, err := d.layout(); err != nil {
		return Description{}, fmt.Errorf("the cluster description: %w", err)
	}
	return d, nil
}

// inUTF8 drops a byte-order mark, and converts the UTF-16 that PowerShell writes.
func inUTF8(data []byte) []byte {
	unmarked := encoding.Nop
	switch { // JSON begins with ASCII
	case len(data) > 1 && data[0] != 0 && data[1] == 0:
		unmarked = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case len(data) > 1 && data[0] == 0:
		unmarked = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	data, _, _ = transform.Bytes(unicode.BOMOverride(unmarked.NewDecoder()), data) // bad text becomes U+FFFD
	return data
}

// A descriptionParser reads tokens, since Unmarshal would keep the last of two
// jobs with one name, and say nothing.
type descriptionParser struct {
	*json.Decoder
	places *int // in all the lists so far
}

// otherFields are those that TensorFlow and the services that run it are known to write.
var otherFields = []string{"environment", "job", "model_dir", "rpc_layer", "service", "session_master"}

func (p descriptionParser) description() (d Description, err error) {
	d.Jobs = map[string][]string{}
	var hasCluster, hasTask bool
	var unknown []string
	err = p.object("the description", func(field string) error {
		switch {
		case field == "cluster":
			hasCluster = true
			return p.object(`"cluster"`, func(job string) (err error) {
				d.Jobs[job], err = p.addresses(job)
				return err
			})
		case field == "task":
			hasTask = true
			return p.task(&d)
		case !slices.Contains(otherFields, field):
			unknown = append(unknown, field)
		}
		return p.skip()
	})
	if err != nil {
		return d, err
	}
	for _, field := range unknown {
		if !hasCluster {
			return d, fmt.Errorf(`unknown field %.80q, and the field "cluster" is missing`, field)
		} else if !hasTask && strings.HasPrefix(strings.ToLower(field), "task") {
			return d, fmt.Errorf(`unknown field %.80q, and the field "task" is missing`, field)
		}
	}
	if d.Task == noIndex {
		if len(d.Jobs[d.Job]) > 1 {
			return d, fmt.Errorf(`"task" needs an "index", since job %.80q has several tasks`, d.Job)
		}
		d.Task = 0
	}
	if _, err := p.Token(); err != io.EOF {
		return d, errors.New("there is more text after the closing brace")
	}
	return d, nil
}

func (p descriptionParser) skip() error { return p.Decode(new(json.RawMessage)) }

// object has member read the value of each name. null has none.
func (p descriptionParser) object(what string, member func(name string) error) error {
	switch token, err := p.Token(); {
	case err != nil || token == nil:
		return err
	case token != json.Delim('{'):
		return errors.New(what + " must be an object in braces")
	}
	return p.members(what, member)
}

// members reads on from an opening brace.
func (p descriptionParser) members(what string, member func(name string) error) error {
	for seen := map[string]bool{}; p.More(); {
		token, err := p.Token()
		if err != nil {
			return err
		}
		name, _ := token.(string)
		if seen[name] {
			return fmt.Errorf("%s has %.80q twice", what, name)
		}
		seen[name] = true
		if err := member(name); err != nil {
			return err
		}
	}
	_, err := p.Token()
	return err
}

// addresses reads a list, or an object whose names are the indices.
func (p descriptionParser) addresses(job string) ([]string, error) {
	list := []string{}
	add := func(index int) error {
		token, err := p.Token()
		if err != nil {
			return err
		}
		addr, _ := token.(string)
		if addr = strings.TrimSpace(addr); addr == "" && token != nil {
			return fmt.Errorf(`task %d of job %.80q must be "host:port", or null to leave it out`, index, job)
		}
		grown := max(index+1-len(list), 0)
		if *p.places += grown; *p.places > maxPlaces {
			return fmt.Errorf("a cluster can have at most %d tasks, and leave out at most %d", maxTasks, maxPlaces-maxTasks)
		}
		if list = append(list, make([]string, grown)...); list[index] != "" {
			return fmt.Errorf("job %.80q has task %d twice", job, index)
		}
		list[index] = addr
		return nil
	}
	switch token, err := p.Token(); {
	case err != nil:
		return nil, err
	case token == json.Delim('{'):
		err := p.members(fmt.Sprintf("job %.80q", job), func(name string) error {
			index, err := parseIndex(name)
			if err != nil {
				return fmt.Errorf("in job %.80q, %w", job, err)
			}
			return add(index)
		})
		return list, err
	case token != json.Delim('['):
		return nil, fmt.Errorf("job %.80q must be a list of addresses in brackets", job)
	}
	for p.More() {
		if err := add(len(list)); err != nil {
			return nil, err
		}
	}
	_, err := p.Token()
	return list, err
}

const noIndex = -1

func (p descriptionParser) task(d *Description) error {
	index, empty := noIndex, true
	err := p.object(`"task"`, func(field string) error {
		if empty = false; field != "type" && field != "index" {
			return p.skip()
		}
		token, err := p.Token()
		if _, nested := token.(json.Delim); nested {
			return fmt.Errorf(`%q in "task" cannot be a list or an object`, field)
		} else if err != nil {
			return err
		}
		if field == "type" {
			d.Job, _ = token.(string)
		} else {
			index, err = parseIndex(fmt.Sprint(token)) // a template often leaves it in quotes
		}
		return err
	})
	if err != nil || empty {
		return err
	}
	if d.Task = index; d.Job == "" {
		return errors.New(`"task" needs a "type", which is a job's name in quotes`)
	}
	return nil
}

func parseIndex(text string) (int, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || n != math.Trunc(n) || n < 0 || n >= maxTasks {
		return 0, fmt.Errorf("an index must be a whole number from 0 to %d, not %.80q", maxTasks-1, text)
	}
	return int(n), nil
}
