package devices

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
)

const (
	devicePart = "/device:"
	// localTask starts the full name of every device in this process, until it
	// takes a place in a cluster.
	localTask = "/job:localhost/replica:0/task:0" + devicePart
)

// The device types that the engine keeps for itself.
const (
	cpuType       = "CPU"
	compositeType = "COMPOSITE"
	parallelType  = opcore.ParallelType
)

// The length is checked apart: as a count it would be 500 objects for every collection to visit.
const typeSyntax, longestType = `[A-Za-z][A-Za-z0-9_]*`, 64

var (
	typePattern  = regexp.MustCompile(`^` + typeSyntax + `$`)
	shortPattern = regexp.MustCompile(`^` + typeSyntax + `:(0|[1-9][0-9]{0,8})$`)
)

// A shortName is a type and an index, as in CPU:0.
type shortName string

func nameOf(deviceType string, index int) shortName {
	return shortName(deviceType + ":" + strconv.Itoa(index))
}

// shorten takes a full or a short name, and does not check it. The caller holds the lock.
func (s *set) shorten(name string) shortName {
	if short, ok := strings.CutPrefix(name, s.prefix); ok {
		return shortName(short)
	}
	if _, short, ok := strings.Cut(name, devicePart); ok {
		// Workers offer no parallel devices, so such a name is never another task's.
		taken, wasOurs := s.former[strings.TrimSuffix(name, short)]
		if wasOurs && (!taken || shortName(short).deviceType() == parallelType) {
			return shortName(short)
		}
	}
	return shortName(name)
}

// renameSelf gives this process a name among tasks. The caller holds the lock.
func (s *set) renameSelf(self string, tasks []dispatch.Task) {
	s.former[s.prefix] = false
	s.prefix = self + devicePart
	for _, task := range tasks {
		prefix := task.Name() + devicePart
		if _, wasOurs := s.former[prefix]; wasOurs {
			s.former[prefix] = true
		}
	}
	for _, d := range s.all {
		d.rename()
	}
}

func (n shortName) check() error {
	if !shortPattern.MatchString(string(n)) || len(n.deviceType()) > longestType {
		return errs.Invalid("%q is not a device name: write TYPE:INDEX, or %sTYPE:INDEX", string(n), localTask)
	}
	return nil
}

func (n shortName) deviceType() string {
	deviceType, _, _ := strings.Cut(string(n), ":")
	return deviceType
}

// checkType returns why users may not add devices of a type, or nil.
func checkType(deviceType string) error {
	switch {
	case !typePattern.MatchString(deviceType) || len(deviceType) > longestType:
		return errs.Invalid("%q is not a device type: write a letter, then up to 63 letters, digits or underscores", deviceType)
	case deviceType == cpuType || deviceType == parallelType || deviceType == compositeType:
		return errs.New(errs.AlreadyExists, "the device type %s is the engine's own", deviceType)
	}
	return nil
}
