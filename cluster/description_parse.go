package cluster

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/troupe-engine/troupe/internal/errs"
)

const maxDescriptionBytes = 4 << 20

// ParseDescription reads and checks a description in JSON, of at most 4 MiB, in
// UTF-8 or UTF-16. An unknown or repeated field is an invalid argument.
func ParseDescription(data []byte) (Description, error) {
	if len(data) > maxDescriptionBytes {
		return Description{}, errs.Invalid("the cluster description has %d bytes, and the limit is %d", len(data), maxDescriptionBytes)
	}
	data = inUTF8(data)
	p := descriptionParser{json.NewDecoder(bytes.NewReader(data))}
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
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), len(data) > 1 && data[0] != 0 && data[1] == 0:
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), len(data) > 1 && data[0] == 0:
		order = binary.BigEndian
	}
	if order != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	return bytes.TrimPrefix(data, []byte("\ufeff"))
}

// A descriptionParser reads tokens, since Unmarshal would keep the last of two
// jobs with one name, and say nothing.
type descriptionParser struct{ *json.Decoder }

func (p descriptionParser) description() (d Description, err error) {
	err = p.object("the description", func(field string) error {
		switch field {
		case "cluster":
			d.Jobs = map[string][]string{}
			return p.object(`"cluster"`, func(job string) (err error) {
				d.Jobs[job], err = p.addresses(job)
				return err
			})
		case "task":
			return p.task(&d)
		}
		return fmt.Errorf(`unknown field %.80q: the fields are "cluster" and "task"`, field)
	})
	if err != nil {
		return d, err
	}
	if d.Jobs == nil {
		return d, errors.New(`the field "cluster" is missing`)
	}
	if _, err := p.Token(); err != io.EOF {
		return d, errors.New("there is more text after the closing brace")
	}
	return d, nil
}

// object has member read the value of each name.
func (p descriptionParser) object(what string, member func(name string) error) error {
	if err := p.open('{', what+" must be an object in braces"); err != nil {
		return err
	}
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

func (p descriptionParser) open(delimiter json.Delim, otherwise string) error {
	token, err := p.Token()
	if err == nil && token != delimiter {
		err = errors.New(otherwise)
	}
	return err
}

func (p descriptionParser) addresses(job string) ([]string, error) {
	if err := p.open('[', fmt.Sprintf("job %.80q must be a list of addresses in brackets", job)); err != nil {
		return nil, err
	}
	list := []string{}
	for p.More() {
		token, err := p.Token()
		if err != nil {
			return nil, err
		}
		addr, _ := token.(string)
		if addr = strings.TrimSpace(addr); addr == "" && token != nil {
			return nil, fmt.Errorf(`task %d of job %.80q must be "host:port", or null to leave it out`, len(list), job)
		}
		list = append(list, addr)
	}
	_, err := p.Token()
	return list, err
}

func (p descriptionParser) task(d *Description) error {
	indexed := false
	err := p.object(`"task"`, func(field string) error {
		if field != "type" && field != "index" {
			return fmt.Errorf(`unknown field %.80q in "task": the fields are "type" and "index"`, field)
		}
		token, err := p.Token()
		if err != nil {
			return err
		}
		if field == "type" {
			d.Job, _ = token.(string)
			return nil
		}
		// A template that fills in the index often leaves it in quotes.
		text := strings.TrimSpace(fmt.Sprint(token))
		if d.Task, err = strconv.Atoi(text); err != nil {
			return fmt.Errorf(`"index" must be a whole number, not %.80q`, text)
		}
		indexed = true
		return nil
	})
	if err == nil && (d.Job == "" || !indexed) {
		err = errors.New(`"task" needs a "type", which is a job's name in quotes, and an "index"`)
	}
	return err
}
