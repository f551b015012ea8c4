package checkpoint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
)

// A SkippedFile is a file in a series' directory that is not used as a step.
type SkippedFile struct {
	_ [0]func() // not comparable, so that any field can be added

	// Name is the file's name within the directory.
	Name string
	// Err says why. It matches [ErrDamaged] if the content is at fault.
	Err error
}

// Skipped lists, by name, the files that this series' calls have met and not used:
//
//   - those that [Series.Latest] passed over;
//   - those that [Series.Save] did not count among the steps to keep, or left in
//     place although they are old;
//   - files and folders whose names start with "step-", but are not a step's.
//
// It reads nothing itself. A file leaves the list once a call has found it whole or
// gone, or has replaced it.
func (s *Series) Skipped() []SkippedFile {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var files []SkippedFile
	for step, err := range s.skipped {
		files = append(files, SkippedFile{Name: fileName(step), Err: err})
	}
	for name := range s.others {
		files = append(files, SkippedFile{Name: name, Err: errs.Invalid("%q is not a file with a step's name, such as %q", name, fileName(1200))})
	}
	slices.SortFunc(files, func(a, b SkippedFile) int { return strings.Compare(a.Name, b.Name) })
	return files
}

// note records why a step's file was skipped, or with nil that it no longer is.
func (s *Series) note(step int, why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if why == nil {
		delete(s.skipped, step)
	} else {
		s.skipped[step] = why
	}
}

// noteListing takes what the directory now has: sorted steps, and other names.
func (s *Series) noteListing(steps []int, others map[string]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.others = others
	maps.DeleteFunc(s.skipped, func(step int, _ error) bool {
		_, listed := slices.BinarySearch(steps, step)
		return !listed
	})
}

// mentionSkipped ends the error of a series that has no steps.
func (s *Series) mentionSkipped() string {
	if files := s.Skipped(); len(files) > 0 {
		return fmt.Sprintf(" (%d skipped: %v)", len(files), files[0].Err)
	}
	return ""
}
