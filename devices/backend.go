package devices

import (
	"errors"
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
)

// A Backend provides all the devices of one type. Add it with Engine.AddBackend.
type Backend interface {
	// Type returns the device type, such as "GPU".
	Type() string
	// Open returns one device or more, which become TYPE:0, TYPE:1 and so on.
	// The engine closes them, at once if it cannot add them.
	Open() ([]Custom, error)
}

func (s *set) AddBackend(b Backend) error {
	if isNil(b) {
		return errs.Invalid("the backend is nil")
	}
	var deviceType string
	var customs []Custom
	err := errs.Isolate("the backend", func() (err error) {
		deviceType = b.Type()
		if err := s.precheckBackend(deviceType); err != nil {
			return err
		}
		customs, err = b.Open()
		return err
	})
	if err == nil {
		if err = s.install(deviceType, b, customs); err != nil {
			err = errors.Join(err, s.discard(customs))
		}
	}
	if err != nil {
		return fmt.Errorf("backend %q: %w", deviceType, err)
	}
	return nil
}

// precheckBackend spares opening a backend that cannot be added.
func (s *set) precheckBackend(deviceType string) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.checkBackend(deviceType)
}

func (s *set) checkBackend(deviceType string) error {
	if s.closed {
		return errs.Closed
	}
	if i := slices.IndexFunc(s.all, func(d *device) bool { return d.short.deviceType() == deviceType }); i >= 0 {
		return errs.New(errs.AlreadyExists, "there is already a device of that type, %s", s.all[i].short)
	}
	return checkType(deviceType)
}

func (s *set) install(deviceType string, b Backend, customs []Custom) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkBackend(deviceType); err != nil {
		return err
	}
	if len(customs) == 0 {
		return errs.New(errs.Unavailable, "it has no devices")
	}
	devices := make([]*device, len(customs))
	for i, c := range customs {
		name := nameOf(deviceType, i)
		if err := s.checkCustom(name, c); err != nil {
			return err
		}
		if repeats(customs, i) {
			return errs.Invalid("it gave the device for %s twice", name)
		}
		devices[i] = s.newDevice(name, c, nil)
	}
	if err := s.add(devices...); err != nil {
		return err
	}
	s.backends[deviceType] = b
	return nil
}

func repeats(customs []Custom, i int) bool {
	return slices.ContainsFunc(customs[:i], func(c Custom) bool { return sameDevice(c, customs[i]) })
}

// discard closes the devices of a backend that was refused, but for any that the
// engine already has.
func (s *set) discard(customs []Custom) error {
	s.mu.RLock()
	inUse := s.all
	s.mu.RUnlock()
	var failures []error
	for i, c := range customs {
		kept := slices.ContainsFunc(inUse, func(d *device) bool { return sameDevice(c, d.custom) })
		if !kept && !isNil(c) && !repeats(customs, i) {
			failures = append(failures, errs.Isolate("its Close", c.Close))
		}
	}
	return errors.Join(failures...)
}

func (s *set) Backend(deviceType string) (Backend, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if b := s.backends[deviceType]; b != nil {
		return b, nil
	}
	return nil, errs.New(errs.NotFound, "there is no backend for the device type %q", deviceType)
}
